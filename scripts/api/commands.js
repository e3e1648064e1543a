import { createProgram } from '../../src/cli/program.ts';

/** Every command with its arguments and flags. The wording of the help is left out: it may change. */
export function describeCommands() {
  return `# Command line\n\n\`\`\`\n${describe(createProgram(), []).join('\n\n')}\n\`\`\`\n`;
}

function describe(command, parents) {
  const words = [...parents, [command.name(), ...command.aliases()].join('|')];
  const usage = [...words, ...command.registeredArguments.map(describeArgument)].join(' ');
  const flags = command.options
    .filter(({ hidden }) => !hidden)
    .map((option) => `  ${option.flags}${detailsOf(option)}`);
  return [[usage, ...flags].join('\n'), ...command.commands.flatMap((child) => describe(child, words))];
}

function describeArgument(argument) {
  const name = argument.name() + (argument.variadic ? '...' : '');
  return (argument.required ? `<${name}>` : `[${name}]`) + detailsOf(argument);
}

function detailsOf({ mandatory, argChoices, defaultValue, envVar }) {
  const details = [
    mandatory && 'required',
    argChoices?.join('|'),
    defaultValue !== undefined && `default ${JSON.stringify(defaultValue)}`,
    envVar,
  ].filter(Boolean);
  return details.length > 0 ? ` (${details.join('; ')})` : '';
}
