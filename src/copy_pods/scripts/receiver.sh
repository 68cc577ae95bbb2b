# Copies the source to the target in rounds. Each round copies and compares the files that are not in
# `verified`, which has the listing's line for each file that was found equal. SENDER is empty if this pod
# has mounted the source itself.
cd "$WORK"
from=$SOURCE/
if [ -n "$SENDER" ]; then from=rsync://mover@$SENDER/source/; fi
# Checking each name against a long list of requested names takes quadratic time.
trust=$(rsync --trust-sender --version >/dev/null 2>&1 && echo --trust-sender || true)
earlier_bytes=0

ask() {
  if [ -z "$SENDER" ]; then
    sh source.sh "$1"
  else
    rsync --contimeout=10 --ignore-times --whole-file "rsync://mover@$SENDER/$1/$1" "answers/$1"
  fi
}

# Asks, and ends the pod if there is no answer.
demand() {
  ! ask "$1" 2>errors || return 0
  if [ -n "$SENDER" ] && ! grep -q '^pre-xfer exec' errors; then fail unreachable errors; fi
  grep -Ev '^(rsync|pre-xfer exec)' errors >reasons || true
  fail unreadable reasons
}

# The node sets SELinux labels, and ACLs have a flag of their own.
run_rsync() {
  rsync --links --perms --times --owner --group --devices --specials --hard-links --acls --xattrs \
    --numeric-ids --modify-window=-1 --filter='-x security.selinux' --filter='-x system.*' $trust \
    "$@" "$from" "$TARGET/"
}

# Prints the lines of the second file that the first does not have.
without() {
  awk -v known="$1" 'BEGIN { while ((getline line <known) > 0) seen[line] } !($0 in seen)' "$2"
}

# Prints the paths of a listing, each after the prefix and before a NUL.
paths() {
  cut -d ' ' -f 2- "$1" | tr '\n' '\0' | xargs -0 -r printf "${2:-}%b\\0"
}

# Prints the lines of a listing whose paths are in the first file. rsync escapes names in its own way, so a
# name that needs escaping never matches, and each round copies that file again.
named_in() {
  awk -v names="$1" 'BEGIN { while ((getline line <names) > 0) named[line] }
    !index($0, "\\") && substr($0, index($0, " ") + 1) in named' "$2"
}

list_source() {
  demand list
  tail -n 1 answers/list >total
  read -r _ source_bytes source_files filesystem <total
  sed '$d' answers/list >"$1"
}

# These are ext4, XFS and Btrfs, on which every write after a sync changes the ctime, even through mmap.
is_ctime_reliable() {
  case $filesystem in ef53 | 58465342 | 9123683e) ;; *) return 1 ;; esac
}

# What an earlier pod has copied counts as room, because it will be replaced.
measure_target() {
  stat -f -c '%S %a %f %c %d' "$TARGET" >room
  read -r block for_users for_root inodes free_inodes <room
  if [ "$(id -u)" = 0 ]; then for_users=$for_root; fi
  used=$(du -sk "$TARGET" 2>/dev/null | cut -f 1) || true
  room_bytes=$((block * for_users + used * 1024))
  used=$(find "$TARGET" -mindepth 1 2>/dev/null | wc -l) || true
  room_files=$((free_inodes + used))
}

check_room() {
  [ "$source_bytes" -le $room_bytes ] || fail "bytes $source_bytes $room_bytes"
  # A filesystem without a limit reports no inodes.
  [ "$inodes" = 0 ] || [ "$source_files" -le $room_files ] || fail "inodes $source_files $room_files"
}

# rsync would skip a changed file that has its old size and time, would keep a hard link that the source no
# longer has, and would need room for two copies. Directories stay, because `rm` refuses them.
remove_changed() {
  paths changed "$TARGET" >doomed
  xargs -0 -r rm -f <doomed 2>errors || true
  if unlock_if_denied; then xargs -0 -r rm -f <doomed 2>/dev/null || true; fi
}

# Only root can add or remove files in a read-only directory. The next rsync puts the modes back.
unlock_if_denied() {
  grep -Eq 'Permission denied$|(generator|receiver).*Permission denied' errors || return 1
  find "$TARGET" -mindepth 1 -type d ! -perm -200 -exec chmod u+w {} + 2>/dev/null || true
}

# Judges the rsync that has just ended. Status 23 and 24 mean that it went on after errors about some files.
check_rsync() {
  [ $status != 0 ] || return 0
  if grep -Eq '\((28|122)\)$' errors; then fail full errors; fi
  case $status in 23 | 24) ;; *) fail rsync errors ;; esac
  grep -Ev '^rsync (error|warning): some files' errors >reasons || fail rsync errors
  if [ ! -O "$TARGET" ]; then
    # Only its owner can change the top directory.
    grep -Fv -e "\"$TARGET/.\"" -e '_file(., ' -e '_file(.)' reasons >errors || true
    mv errors reasons
  fi
  if [ $pass = live ]; then
    # These errors mean that the workload removed, replaced or shortened a file meanwhile.
    grep -E '\([0-9]+\)$' reasons | grep -Ev '\((2|20|21|22|40|61|116)\)$' >errors || true
    mv errors reasons
  fi
  if grep -Eq '\[sender\].*\((5|13)\)$' reasons; then fail unreadable reasons; fi
  [ ! -s reasons ] || fail rsync reasons
}

copy() {
  set --
  if ! grep -q '^[^ ]* /lost+found$' listing; then set -- --exclude=/lost+found/; fi
  run_rsync --recursive --sparse --whole-file --delete-before --info=progress2 --no-human-readable "$@" \
    >copied 2>errors
}

# Without --super, an rsync that is not root ignores owners.
dry_run() {
  set -- --dry-run --checksum --super --dirs --8-bit-output -ii --out-format='%i%L//%n'
  : >compared
  # In the list of files, the top directory would stand for all the files in it too.
  if [ -O "$TARGET" ]; then run_rsync "$@" --exclude='/*' >compared 2>errors || return; fi
  run_rsync "$@" --from0 --files-from=wanted >>compared 2>errors
}

# Compares the files in `changed`, by content and attributes, and sorts their paths into `same` and `different`.
compare() {
  paths changed >wanted
  metered compared_bytes $round_bytes dry_run
  : >same
  : >different
  # A missing hard link shows as ` => NAME`. Debian's rsync 3.2.7 shows ` => .` for one that is in place.
  awk '{ path = $0; sub(/.*\/\//, "/", path); sub(/\/$/, "", path) }
    /^[.h].         / && (substr($0, 12, 4) != " => " || substr($0, 16, 3) == ".//") { print path >"same"; next }
    /^[<>ch.*].*\/\// { print path >"different" }' compared
}

# rsync compares the content of only one name of a file with hard links, so no name counts unless all do.
note_verified() {
  named_in same changed >equal
  without equal changed >unequal
  awk 'BEGIN { while ((getline <"unequal") > 0) doubtful[$1] } !($1 in doubtful)' listing >verified
}

begin_round() {
  round_start=$(date +%s)
  round_bytes=$(awk -F , '{ bytes += $1 + 1 } END { printf "%.0f", bytes }' changed)
}

end_round() {
  show_progress $((2 * round_bytes))
  earlier_bytes=$((earlier_bytes + 2 * round_bytes))
}

copy_and_compare() {
  check_room
  without verified listing >changed
  begin_round
  remove_changed
  metered copied_bytes 0 copy
  if unlock_if_denied; then metered copied_bytes 0 copy; fi
  check_rsync
  compare
  check_rsync
  end_round
  note_verified
}

live_round() {
  list_source listing
  # The order matters. After the pause, any write gives a ctime other than the listed one. After the sync,
  # that is also true of a write to a mapped page. What was written before then is copied.
  sleep 1.1
  demand sync
  copy_and_compare
  sync -f "$TARGET" 2>errors || fail unsynced errors
}

# Whether a file differs although it has not changed. It leaves only such files in `different`.
has_bad_copies() {
  [ -s different ] && is_ctime_reliable || return 1
  named_in different changed >suspects
  list_source later
  without later suspects >moving
  without moving suspects | cut -d ' ' -f 2- >different
  [ -s different ]
}

fail_as_different() {
  # The seventh and eighth letters of rsync's summary stand for the owner and the group.
  if grep -Eq '^\.......?[og]' compared; then fail owners different; fi
  fail different different
}

last_pass() {
  pass=last
  demand sync
  list_source listing
  if [ -s verified ] && ! is_ctime_reliable; then
    without /dev/null listing >changed
    begin_round
    # Errors do not matter here, because whatever is not found equal is copied next.
    compare
    end_round
    note_verified
  fi
  copy_and_compare
  # rsync needs a second go for some files, such as a sticky directory with an ACL.
  if [ -s different ]; then copy_and_compare; fi
  [ ! -s different ] || fail_as_different
  [ "$(wc -l <same)" -ge "$(wc -l <changed)" ] || fail rsync errors
  list_source later
  if ! cmp -s listing later; then
    { without listing later && without later listing; } | cut -d ' ' -f 2- >different
    fail written different
  fi
  sync -f "$TARGET" 2>errors || fail unsynced errors
  report copied
}

# A new NetworkPolicy can take a while to let the first connection through.
await_sender() {
  deadline=$(($(date +%s) + 60))
  until ask reads 2>errors; do
    [ "$(date +%s)" -lt $deadline ] || fail unreachable errors
    sleep 0.5
  done
}

# Only their owner can copy files with their owner. The plugin then starts another pod as that user.
check_user() {
  [ "$IS_USER_GUESSED" = true ] || return 0
  demand owner
  owner=$(cat answers/owner)
  [ -z "$owner" ] || [ "$owner" = "$(id -u) $(id -g)" ] || fail "user $owner"
}

main() {
  check_target
  measure_target
  await_sender
  check_user
  : >verified
  # Each round copies what changed during the one before. More are of use only while they get much shorter.
  pass=live before=
  until [ -s "$REQUEST" ]; do
    start=$(date +%s)
    live_round
    took=$(($(date +%s) - start))
    # What two rounds cannot copy would fail the last pass, when the workload is down.
    if has_bad_copies; then
      live_round
      if has_bad_copies; then fail_as_different; fi
    fi
    if [ $took -le 3 ] || [ $((2 * took)) -gt "${before:-$((2 * took))}" ]; then break; fi
    before=$took
  done
  touch ready
  until [ -s "$REQUEST" ]; do sleep 0.1; done
  last_pass
}

# A shell acts on a signal at once only while it is in `wait`.
trap 'exit 143' TERM
main &
wait $!
