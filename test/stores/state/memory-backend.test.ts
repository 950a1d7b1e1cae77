import { memoryCheckpoints } from '../../../src/stores/memory.js';
import { stateSuite } from './state-suite.js';

stateSuite(memoryCheckpoints);
