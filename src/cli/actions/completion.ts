import type { Invocation } from '../invocation.ts';
import { write } from '../terminal/output.ts';

// Each script passes the words up to the cursor to `annals __complete`, and offers file names if nothing is printed.
const SCRIPTS = {
  bash: `_annals() {
  local line="\${COMP_LINE:0:COMP_POINT}" words candidate
  # COMP_WORDS would split at the colons of paths and URLs.
  read -ra words <<<"$line"
  [[ $line == *' ' ]] && words+=('')
  local current="\${words[\${#words[@]}-1]}"
  local before_colon="\${current%"\${current##*:}"}"
  [[ $COMP_WORDBREAKS == *:* ]] || before_colon=
  COMPREPLY=()
  while IFS= read -r candidate; do
    [[ $candidate == */ ]] || candidate+=' '
    COMPREPLY+=("\${candidate#"$before_colon"}")
  done < <("\${words[0]}" __complete -- "\${words[@]:1}" 2>/dev/null)
}
complete -o nospace -o default -F _annals annals
`,
  zsh: `#compdef annals
_annals() {
  local -a candidates
  candidates=(\${(f)"$(\${words[1]} __complete -- "\${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  (( $#candidates )) || { _files; return }
  compadd -S '' -- \${(M)candidates:#*/}
  compadd -- \${candidates:#*/}
  return 0
}
if [[ $funcstack[1] == _annals ]]; then _annals "$@"; else compdef _annals annals; fi
`,
  fish: `function __annals_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l candidates ($words[1] __complete -- $words[2..] "$current" 2>/dev/null)
    if set -q candidates[1]
        printf '%s\\n' $candidates
    else
        __fish_complete_path "$current"
    end
end
complete -c annals -f -a '(__annals_complete)'
`,
};

export async function completion(_cli: Invocation, _options: object, shell: keyof typeof SCRIPTS): Promise<void> {
  write(SCRIPTS[shell]);
}
