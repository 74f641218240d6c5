# shellcheck shell=sh disable=SC2154 # The three variables are set above this line.
(
  run=$(mktemp -d "$check_runs/run.XXXXXX") || exit
  # The pauses keep the two stamps apart from the files' times, as their clock moves in steps.
  sleep 0.02
  : >"$run/began"
  (cd "$check_root" && eval "$check_command") >"$run/output" 2>&1 </dev/null
  code=$?
  sleep 0.02
  echo "$code" >"$run/exit-code"
  tail -c 20000 "$run/output"
  printf '\n[exit code %s; the whole output is in %s]\n' "$code" "$run/output"
  exit "$code"
)
