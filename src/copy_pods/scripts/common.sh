# Comes first in every mover pod. The pod sets the paths in SOURCE, TARGET, WORK, REQUEST and REPORT.
# MAY_OVERWRITE is true if whatever the target holds is from an earlier pod of this copy.
export LC_ALL=C

# Writes the termination message: one line for `report.rs`, and then the start of a file with details.
report() {
  echo "$1" >"$REPORT"
  if [ $# -gt 1 ]; then head -n 5 "$2" | cut -c 1-300 | tr -c '\n -~' '?' >>"$REPORT"; fi
}

fail() {
  report "$@"
  cat "$REPORT" >&2
  exit 1
}

for program in rsync awk cat chmod cmp cut date du find grep head id mkdir mv rm sed sleep stat sync tail \
  touch tr wc xargs; do
  command -v $program >/dev/null || fail "missing $program"
done
(set -o pipefail) 2>/dev/null || fail "missing sh with pipefail"
set -eu -o pipefail

rsync --version >"$WORK/version"
version=$(awk 'NR == 1 { sub(/^v/, "", $3); print $3 }' "$WORK/version")
case $version in [0-2].* | 3.[01].*) fail "old $version" ;; esac
if grep -Eq 'no (ACLs|xattrs)' "$WORK/version"; then fail "missing rsync with ACLs and xattrs"; fi
sync -f "$WORK" || fail "missing sync with -f"
sleep 0.01 || fail "missing sleep with fractions"

# The first argument is the text of `source.sh`.
printf %s "$1" >"$WORK/source.sh"
mkdir -p "$WORK/answers"

check_target() {
  if [ "$MAY_OVERWRITE" != true ]; then
    find "$TARGET" -mindepth 1 -maxdepth 1 ! -name lost+found >"$WORK/found" 2>"$WORK/errors" ||
      fail unwritable "$WORK/errors"
    [ ! -s "$WORK/found" ] || fail occupied "$WORK/found"
  fi
  touch "$TARGET/.kubectl-volume" 2>"$WORK/errors" || fail unwritable "$WORK/errors"
  rm "$TARGET/.kubectl-volume"
}
