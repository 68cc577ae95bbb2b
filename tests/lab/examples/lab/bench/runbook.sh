# The usual way to resize StatefulSets with kubectl. It waits for no volume.
# usage: sh -e runbook.sh SIZE SET...
size=$1
shift
for set; do
  for claim in $(kubectl get pvc -l "app=$set" -o name); do
    kubectl patch "$claim" -p '{"spec":{"resources":{"requests":{"storage":"'"$size"'"}}}}'
  done
  kubectl get "sts/$set" -o yaml | sed "s/ storage: .*/ storage: $size/" >"$HOME/$set.yaml"
  kubectl delete "sts/$set" --cascade=orphan
  kubectl create -f "$HOME/$set.yaml"
done
