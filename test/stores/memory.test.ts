import { memoryCheckpoints } from '../../src/stores/memory.js';
import { localStoreSuite, storeSuite } from './store-suite.js';

storeSuite(memoryCheckpoints);
localStoreSuite(memoryCheckpoints);
