import { memoryCheckpoints } from '../../../src/sources/checkpoints/memory.js';
import { storeSuite } from './store-suite.js';

storeSuite(memoryCheckpoints);
