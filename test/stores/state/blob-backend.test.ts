import { afterAll } from 'vitest';
import { blobCheckpoints } from '../../../src/stores/blob.js';
import { startAzurite } from '../../helpers/azurite.mjs';
import { stateSuite } from './state-suite.js';

const azurite = await startAzurite();
afterAll(() => azurite.close());

const { connectionString } = azurite;

stateSuite(async () => blobCheckpoints({ connectionString, container: await azurite.createContainer() }));
