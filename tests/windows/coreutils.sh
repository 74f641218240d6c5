# shellcheck shell=bash
# Git Bash has these three programs, and the bare Bash of these tests does not.
mktemp() { python -c 'import os, sys; os.mkdir(sys.argv[1])' "$2$RANDOM" && echo "$_"; }
sleep() { python -c "import time; time.sleep($1)"; }
tail() { echo "$(<"$3")"; }
