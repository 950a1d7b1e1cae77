import { memoryCheckpoints } from '../../src/stores/memory.js';
import { storeSuite } from './store-suite.js';

storeSuite(memoryCheckpoints);
