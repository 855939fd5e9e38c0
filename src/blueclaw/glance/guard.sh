# An agent's hooks source this file with its name and the moment; `blueclaw hooks uninstall` removes them.
# It prints nothing unless blueclaw has run to its end and has a reply. It fails unless it has read all of its input.
start=$(dd bs=512 count=4; echo .)

# While a monitor follows the conversation, all is well: it leaves as soon as it finds a reason to step in.
if [ "$2" = tool ]; then
    for mark in "$guarded"/*.monitor; do
        read -r pid id <"$mark" || continue
        case $start in *"\"$id\""*) kill -0 "$pid" && exec cat >/dev/null ;; esac
    done
fi

reply=$({ printf '%s' "${start%.}"; cat; } | blueclaw hooks ask "$1" "$2") && printf '%s' "$reply"
