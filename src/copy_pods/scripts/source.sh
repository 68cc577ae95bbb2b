# Answers one question about the source, in the pod that has mounted it.
# usage: sh source.sh list|owner|sync|reads
set -eu -o pipefail
answer=$WORK/answers/$1

# Prints the errors, if any, that do not come from a running workload that removes or replaces its files.
# An error about a name with a newline has several lines. glibc and musl each have their own words for a loop.
lasting_errors() {
  awk '{ printf "%s%s", (NR == 1 ? "" : /^(find|stat): / ? "\n" : "\\n"), $0 } END { print "" }' "$1" |
    grep -Ev -e ': (No such file or directory|Not a directory|Stale file handle)$' \
      -e ': (Too many levels of symbolic links|Symbolic link loop)$'
}

# Prints `STATE /PATH` for each file, with parents first. STATE changes whenever the file does, because it
# has the inode and the ctime. In PATH, a backslash and a newline are escaped as for `printf %b`.
# The last line is `total BYTES FILES FILESYSTEM`.
list() {
  cd "$SOURCE"
  # The filesystem's own directory is data only if something is in it.
  set -- -path ./lost+found -prune -o
  if [ -n "$(find lost+found -mindepth 1 -maxdepth 1 2>/dev/null)" ] || [ ! -d lost+found ]; then set --; fi
  # No path contains two slashes in a row, so they tell a new file from the rest of a name with a newline.
  if ! find . -mindepth 1 "$@" -exec stat -c '//%f %h %s %b %i %z %n' {} + >"$WORK/found" 2>"$WORK/unread"; then
    if [ ! -s "$WORK/unread" ] || lasting_errors "$WORK/unread" >&2; then exit 1; fi
  fi
  sed 's/\\/\\\\/g' "$WORK/found" | awk -v filesystem="$(stat -f -c %t .)" '
    substr($0, 1, 2) != "//" { printf "\\n%s", $0; next }
    {
      printf "%s%s,%s,%s,%s,%s %s", (NR > 1 ? "\n" : ""), $3, substr($1, 3), $5, $6, $7, substr($0, index($0, " ./") + 2)
      if ($2 > 1 && linked[$5]++) next
      files++
      # Holes take no room, and neither does space that is reserved beyond the end of a file.
      size = int(($3 + 4095) / 4096) * 4096
      bytes += ($4 * 512 < size ? $4 * 512 : size)
    }
    END { printf "%stotal %.0f %.0f %s\n", (NR ? "\n" : ""), bytes, files, filesystem }'
}

# Prints `USER GROUP` of a file near the top that does not belong to root, or nothing if there is none.
owner() {
  { find "$SOURCE" -mindepth 1 -maxdepth 3 -exec stat -c '%u %g' {} + || true; stat -c '%u %g' "$SOURCE"; } \
    2>/dev/null | awk '$1 != 0 && !found++'
}

# Prints how many bytes the rsync processes of this pod have read.
reads() {
  for name in $(grep -lx rsync /proc/[0-9]*/comm 2>/dev/null); do
    cat "${name%comm}io" 2>/dev/null || true
  done | awk '$1 == "rchar:" { bytes += $2 } END { printf "%.0f\n", bytes }'
}

case $1 in
list) list ;;
owner) owner ;;
sync) sync -f "$SOURCE" ;;
reads) reads ;;
esac >"$answer"
