import { connect } from 'annals';
import { markdownOf, timeline, why } from 'annals/insight';

await using registry = await connect();
const answer = await why(registry, 'deployment/shop/*/orders');
const { lanes } = await timeline(registry, answer.subject.key);
console.log(answer.subject.name, lanes[0]?.relation, markdownOf(answer).startsWith('# ')); // => orders self true
