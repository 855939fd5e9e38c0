# Claude Code's hooks source this file; `blueclaw hooks uninstall` removes them.
# It leaves each event in $spool for blueclaw to read and delete. It fails unless it has read all of its input.
pid=${CLAUDE_PID:-$PPID}
case $pid in *[!0-9]*) pid=$PPID ;; esac
umask 077
cd "$spool" || exit

set -- *
if [ $# -ge 400 ]; then
    # Not even blueclaw reads the spool: keep the latest events, and the last few of every process that lives.
    ls -t | while read -r name; do
        kill -0 "${name%%.*}"
        echo "$? ${name%%.*} $name"
    done | awk '$1 ? ++dead > 30 : ++of[$2] > 30 || (++live > 150 && of[$2] > 3) { print $3 }' | xargs rm -f &
elif [ $# -ge 200 ] && [ $(($# % 25)) -eq 0 ]; then
    blueclaw hooks collect &
fi

stat=
[ -r "/proc/$pid/stat" ] && read -r stat <"/proc/$pid/stat"
number=0
while [ -e "$pid.$$.$number" ]; do number=$((number + 1)); done
{
    # Of a long event, only the two ends say anything about the state. Unlike BSD's `head`, `dd` reads no further
    # than it copies, and so leaves the end for `tail`.
    dd bs=512 count=16
    tail -c 2048 || exit
    printf '\0%s' "STAT=$stat" "ATTENDED=$CLAUDE_CODE_SESSION_ATTENDED" "TMUX=$TMUX" "TMUX_PANE=$TMUX_PANE" END
} >"$pid.$$.$number"
