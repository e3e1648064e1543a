import { connect } from 'annals';
import { query } from 'annals/sql';

await using registry = await connect();
const text = "SELECT DISTINCT name FROM containers WHERE kind = 'Deployment' AND name = 'orders'";
const { rows, sources } = await query<{ name: string }>(registry, text);
console.log(rows[0]?.name, sources[0]?.cluster); // => orders default
