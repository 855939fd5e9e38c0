# An agent's hooks source this file with its name and the moment; `blueclaw hooks uninstall` removes them.
# It prints nothing unless blueclaw has run to its end and has a reply.
event=$(cat) || exit

# While a monitor follows the conversation, all is well: it leaves as soon as it finds a reason to step in.
if [ "$2" = tool ]; then
    start=$(printf '%.2000s' "$event")
    for mark in "$guarded"/*.monitor; do
        read -r pid id <"$mark" || continue
        case $start in *"\"$id\""*) kill -0 "$pid" && exit ;; esac
    done
fi

reply=$(printf '%s' "$event" | blueclaw hooks ask "$1" "$2") && printf '%s' "$reply"
exit 0
