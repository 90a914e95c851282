# shellcheck shell=bash
# Bash completion for adverb. It reads the commands and their options from --help.

_adverb() {
	local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} choices i
	for ((i = 2; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]]; then
			((i + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
			return
		fi
	done
	case $COMP_CWORD:${COMP_WORDS[COMP_CWORD - 1]} in
	1:* | 2:help) choices="help $("$1" --help | sed -n 's/^  \([-a-z]*\) .*/\1/p')" ;;
	2:bench) choices='latency stream mixed alltoall' ;;
	*:--link) choices='auto shm udp' ;;
	*:--log) choices='off error trace' ;;
	*:--mode) choices='connected datagram' ;;
	*:--op) choices='send put get' ;;
	*) [[ $word != -* ]] || choices=$("$1" "$command" --help 2>/dev/null | grep -o -- '--[a-z][-a-z]*') ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "${choices:-}" -- "$word" | sort -u)
}

complete -o default -F _adverb adverb
