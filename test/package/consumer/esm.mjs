import * as rxhub from 'rxhub';
import schema from 'rxhub/config.schema.json' with { type: 'json' };
import * as otel from 'rxhub/otel';
import * as testing from 'rxhub/testing';
import * as rxjs from 'rxjs';
import relay from './relay.cjs';

await relay({ rxhub, testing, otel, rxjs, schema });
