// The thread in which a shipper writes the archive's files. It joins the store's encoder with what Annals knows of
// Kubernetes objects, which the store itself may not import.
import { loadArchiveJobs } from './store/internal.ts';
import { archiveRules } from './sync/archive-rules.ts';

(await loadArchiveJobs()).serveJobs(archiveRules);
