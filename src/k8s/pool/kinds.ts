import * as z from 'zod';
import { type CustomResource, defineCustomResource } from '../typed/define.ts';

/** An API group needs a dot. Like the prefixes of our labels, this name is not a domain that anyone could own. */
const GROUP = 'pool.annals';

const resourceSpec = z.object({ type: z.string().min(1) });
const resourceStatus = z.object({
  state: z.string().min(1).default('free'),
  owner: z.string().default(''),
  token: z.int().optional().describe('Rises with each acquisition.'),
  lastUpdate: z.iso.datetime({ offset: true }).optional(),
  userData: z.record(z.string(), z.string()).optional(),
});
const configSpec = z.object({
  config: z.object({ type: z.string(), content: z.string().default('') }),
  needs: z.record(z.string(), z.int().min(1)).default({}),
});

/** Something that one owner at a time may hold, such as a test cluster. Without a status it is free. */
export const Resource: CustomResource<typeof resourceSpec, typeof resourceStatus> = defineCustomResource({
  group: GROUP,
  kind: 'Resource',
  names: { plural: 'resources' },
  spec: resourceSpec,
  status: resourceStatus,
  // Without the subresource, one write can create a dirty resource, which is never seen as free in between.
  statusSubresource: false,
  printerColumns: [
    { name: 'Type', type: 'string', jsonPath: '.spec.type' },
    { name: 'State', type: 'string', jsonPath: '.status.state' },
    { name: 'Owner', type: 'string', jsonPath: '.status.owner' },
    { name: 'Updated', type: 'date', jsonPath: '.status.lastUpdate' },
  ],
});

/** How to build the resource type of the same name: a builder, its input, and what one build consumes. */
export const ResourcesConfig: CustomResource<typeof configSpec, z.ZodNever> = defineCustomResource({
  group: GROUP,
  kind: 'ResourcesConfig',
  names: { plural: 'resourcesconfigs' },
  spec: configSpec,
});

/** An object of the kind {@link Resource}. */
export type ResourceObject = ReturnType<typeof Resource.newObject>;

/** An object of the kind {@link ResourcesConfig}. */
export type ResourcesConfigObject = ReturnType<typeof ResourcesConfig.newObject>;
