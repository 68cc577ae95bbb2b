# Writes the lines that `progress.rs` reads: `progress BYTES DONE TOTAL SECONDS`. BYTES counts all that this
# pod has copied or compared. The others are about the current round, which handles each byte twice.

copied_bytes() {
  # Each file counts for one more byte, so that empty files are progress too.
  tail -c 200 copied | tr '\r' '\n' | awk '
    $2 ~ /%$/ && $4 ~ /:..$/ { bytes = $1 }
    $5 ~ /^.xfr#.*,$/ { files = substr($5, 6) + 0 }
    END { printf "%.0f\n", bytes + files }'
}

# rsync prints nothing while it computes checksums, so this goes by what it reads from the two volumes.
compared_bytes() {
  sh source.sh reads
  here=$(cat answers/reads) there=0
  if [ -n "$SENDER" ] && ask reads 2>/dev/null; then there=$(cat answers/reads); fi
  echo $(((here + there) / 2))
}

# usage: metered copied_bytes|compared_bytes START COMMAND...
metered() {
  (
    most=0
    while sleep 1; do
      bytes=$($1) || continue
      [ "$bytes" -gt $most ] || continue
      most=$bytes
      show_progress $(($2 + (bytes < round_bytes ? bytes : round_bytes)))
    done
  ) &
  meter=$!
  shift 2
  status=0
  "$@" || status=$?
  kill $meter 2>/dev/null || true
}

show_progress() {
  echo "progress $((earlier_bytes + $1)) $1 $((2 * round_bytes)) $(($(date +%s) - round_start))"
}
