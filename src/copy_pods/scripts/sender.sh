# Serves the source, read-only, to the receiver on another node. The receiver asks a question of
# `source.sh` by fetching the answer from the module of that name.
umask 077
echo "mover:$RSYNC_PASSWORD" >"$WORK/secrets"
{
  # A daemon that runs as root would otherwise read as nobody.
  if [ "$(id -u)" = 0 ]; then printf 'uid = 0\ngid = 0\n'; fi
  cat <<END
use chroot = no
munge symlinks = no
numeric ids = yes
reverse lookup = no
read only = yes
list = no
auth users = mover
secrets file = $WORK/secrets
log file = $WORK/log
[source]
path = $SOURCE
END
  for question in list owner sync reads; do
    printf '[%s]\npath = %s\npre-xfer exec = sh %s %s 2>&1\n' \
      $question "$WORK/answers" "$WORK/source.sh" $question
  done
} >"$WORK/rsyncd.conf"
touch "$WORK/ready"
exec rsync --daemon --no-detach --config="$WORK/rsyncd.conf" --address="$ADDRESS" --port="$PORT" </dev/null
