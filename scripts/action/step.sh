# Runs one step of the action with $PYTHON. The job's environment is left as it is, and outside
# GitHub's own runners setup-python's builds find libpython only through this variable.
LD_LIBRARY_PATH="$(dirname "$PYTHON")/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export LD_LIBRARY_PATH
exec "$PYTHON" "$(dirname "$0")" "$1"
