# Runs one node from its directory, in a mount namespace of its own, because the kubelet and
# containerd hard-code several paths.
# usage: sh node.sh KUBELET FLAG...
set -eu
mount -t tmpfs tmpfs /run/containerd
mount --bind lib /var/lib
mount --bind log /var/log

# The kubelet insists on these kernel settings. It is shown private copies, and the host's stay.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=sysctl-$(basename "${setting%=*}")
  echo "${setting#*=}" >"$copy"
  if [ -e "/proc/sys/${setting%=*}" ]; then mount --bind "$copy" "/proc/sys/${setting%=*}"; fi
done
mount --make-rshared /

containerd --config containerd.toml &
until [ -S containerd.sock ]; do
  kill -0 $!
  sleep 0.1
done
ctr --address "$PWD/containerd.sock" --namespace k8s.io images import ../image.tar
"$@"
