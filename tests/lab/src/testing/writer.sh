# Adds a file of random data to each directory named, twice a second, for ever. A file is called
# after its checksum, and gets that name only once it is on the disk. A full disk is not fatal.
trap 'exit 143' TERM
while :; do
  head -c 16384 /dev/urandom >/tmp/block
  sum=$(sha256sum </tmp/block)
  for dir; do
    mkdir -p "$dir/files" &&
      dd if=/tmp/block of="$dir/partial" bs=16384 conv=fsync &&
      mv "$dir/partial" "$dir/files/${sum%% *}"
  done 2>/dev/null
  sleep 0.5 &
  wait
done
