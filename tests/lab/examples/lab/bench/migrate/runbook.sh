# Stops the pod, copies its volume on the node, and starts it on the copy. The patterns find the two mounts.
# usage: sh -e runbook.sh MANIFEST OLD_PATTERN NEW_PATTERN
old=$(findmnt -rn -o TARGET | grep "$2")
new=$(findmnt -rn -o TARGET | grep "$3")
kubectl scale sts/db --replicas=0
kubectl wait --for=delete pod/db-0 --timeout=2m
rsync -aHAXS "$old/" "$new/"
kubectl create -f "$1"
kubectl wait --for=condition=Ready pod/db-0 --timeout=2m
