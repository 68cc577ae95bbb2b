# Runs a command in namespaces and cgroups of its own, so that all that it starts can be swept away.
# usage: sh sandbox.sh cgroups DIR COMMAND...    (each stage then runs the next)
set -eu
stage=$1 dir=$2
shift 2

case $stage in
cgroups)
  # Cgroups outlive their processes, so each is put on the keeper's list before it is made.
  while IFS=: read -r _ controllers path; do
    if [ -n "$controllers" ]; then
      point=$(findmnt -n -t cgroup -O "$controllers" -o TARGET | grep -m1 '^/sys/fs/cgroup') || continue
    else
      point=$(findmnt -n -t cgroup2 -o TARGET | grep -m1 '^/sys/fs/cgroup') || continue
      # Under cgroup v2, a group that has processes cannot give controllers to its children.
      [ "$point" != /sys/fs/cgroup ] || path=
    fi
    [ -d "$point$path" ] || path=
    group=$point$path/$(basename "$dir")
    echo "$group" >>"$dir/cgroups"
    echo "$point $controllers" >>"$dir/hierarchies"
    mkdir "$group"
    if [ "$controllers" = cpuset ]; then
      cat "$group/../cpuset.cpus" >"$group/cpuset.cpus"
      cat "$group/../cpuset.mems" >"$group/cpuset.mems"
    fi
    echo $$ >"$group/cgroup.procs"
  done <<END
$(cat /proc/self/cgroup)
END
  exec unshare --cgroup --mount --net --ipc --uts sh "$0" isolate "$dir" "$@"
  ;;

isolate)
  # Mounted afresh, each hierarchy has the sandbox's group as its root.
  umount --recursive /sys/fs/cgroup
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r point controllers; do
    mkdir -p "$point"
    case $controllers in
    '') mount -t cgroup2 cgroup2 "$point" ;;
    name=*) mount -t cgroup -o "none,$controllers" cgroup "$point" ;;
    *) mount -t cgroup -o "$controllers" cgroup "$point" ;;
    esac
  done <"$dir/hierarchies"
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    mkdir /sys/fs/cgroup/init
    echo $$ >/sys/fs/cgroup/init/cgroup.procs
    sed 's/[a-z_]\{1,\}/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
  fi

  # Labs live here. The path is short enough for the kubelet's sockets, and the mount is shared so
  # that a volume which the CSI plugin mounts appears in the node's own mount namespace.
  mount -t tmpfs tmpfs /run
  mkdir /run/lab /run/containerd "$dir/labs"
  mount --bind "$dir/labs" /run/lab
  mount --make-shared /run/lab
  ip link set lo up
  export TMPDIR=/run/lab LAB_SANDBOX="$(readlink /proc/self/ns/net)"
  # The shell stays as process 1: it reaps orphans, and when it ends the kernel kills the rest.
  exec unshare --pid --fork --kill-child --mount-proc --propagation unchanged \
    sh -c '"$@"; exit $?' sandbox "$@"
  ;;
esac
