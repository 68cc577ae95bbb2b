# Rewrites one mebibyte after another, all over one file. As it stops, it notes its pod and the checksum of its
# last 20 writes. The next pod names that pod in /tmp/previous only if the file still has those.
# usage: sh writer.sh MEBIBYTES
cd /data
size=$1 count=0
place() { echo $(($1 * 37 % size)); }
checksum() {
  for write in $(seq $((count > 20 ? count - 19 : 1)) "$count"); do
    dd if=changing bs=1M skip="$(place "$write")" count=1 2>/dev/null | head -c 64
  done | md5sum
}

previous=none
if [ -f stopped ] && read -r pod count sum <stopped && [ "$sum" = "$(checksum)" ]; then previous=$pod; fi
echo "$previous" >/tmp/previous
trap 'echo "$POD_UID $count $(checksum)" >stopped; exit' TERM
while :; do
  count=$((count + 1))
  dd if=/dev/urandom of=changing bs=1M seek="$(place $count)" count=1 conv=notrunc 2>/dev/null
  sleep 0.1 &
  wait
done
