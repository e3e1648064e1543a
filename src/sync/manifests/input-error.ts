export { formatProblem, InputError, type InputProblem } from '../../text/index.ts';
