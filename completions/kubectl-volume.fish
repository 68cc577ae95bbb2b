# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_kubectl-volume_global_optspecs
    string join \n kubeconfig= context= n/namespace= as= request-timeout= v/v= h/help
end

function __fish_kubectl-volume_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_kubectl-volume_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_kubectl-volume_using_subcommand
    set -l cmd (__fish_kubectl-volume_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "status" -d 'Show the state of each claim, and what to do about any problem'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "resize" -d 'Grow a StatefulSet\'s claims and its template, or single claims'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "recover" -d 'Get a claim out of a failed expansion, or back on a volume that it has lost'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "rollback" -d 'Move a pod that cannot start because only some of its volumes were provisioned'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "apply" -d 'Make the volumes match your manifests, so that the deploy that follows passes'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "migrate" -d 'Copy claims to new volumes: smaller, of another class, or in another place'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "snapshot" -d 'Take a VolumeSnapshot of each claim of a workload'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "restore" -d 'Put a workload\'s claims back to VolumeSnapshots'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "rename" -d 'Give volumes to other claim names, without copying'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "resume" -d 'Finish an operation that was interrupted, from any machine'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "prune" -d 'Delete the old volumes that other commands have kept'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "watch" -d 'Do the same jobs unattended, for workloads that ask by annotation'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "completion" -d 'Print a script for tab completion'
complete -c kubectl-volume -n "__fish_kubectl-volume_needs_command" -f -a "version" -d 'Print the version'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -s l -l selector -d 'Choose StatefulSets and claims by label' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l prometheus -d 'Read used space from this Prometheus instead of the kubelets, which needs no `get nodes/proxy`' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l prometheus-label -d 'Use only the series with this label, such as cluster=prod; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l prometheus-token-file -d 'Send Prometheus the bearer token in this file' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l prometheus-header -d 'Send Prometheus the header \'NAME: VALUE\', or each line of @FILE; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l prometheus-ca-file -d 'Trust only the certificate authority in this PEM file for Prometheus' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l class -d 'Show only the claims of this StorageClass' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l node -d 'Show only the claims that a pod on this node uses' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l sort-by -d 'Order the claims; `used` and `size` put the highest first' -r -f -a "used\t''
size\t''
name\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -s o -l output -d 'Print more columns, one document, or only the claims\' names' -r -f -a "wide\t''
json\t''
yaml\t''
name\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -s A -l all-namespaces -d 'Look in every namespace'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l problems -d 'Show only problems and notices, and exit 3 if there is a problem'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -l usage -d 'Ask the kubelets for used space, which needs `get nodes/proxy`'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand status" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -s f -l filename -d 'Read the StatefulSets and claims in this file or directory, or - for stdin; can be repeated' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -s k -l kustomize -d 'Read the StatefulSets and claims that `kubectl kustomize DIR` prints' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -s l -l selector -d 'Choose StatefulSets and claims by label' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l if-used -d 'Resize only workloads with a volume that is at least this full, in bytes or inodes' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l max -d 'Grow no volume beyond this size' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l prometheus -d 'Read used space from this Prometheus instead of the kubelets, which needs no `get nodes/proxy`' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l prometheus-label -d 'Use only the series with this label, such as cluster=prod; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l prometheus-token-file -d 'Send Prometheus the bearer token in this file' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l prometheus-header -d 'Send Prometheus the header \'NAME: VALUE\', or each line of @FILE; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l prometheus-ca-file -d 'Trust only the certificate authority in this PEM file for Prometheus' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l parallel -d 'How many workloads may have a pod stopped at one time [default: 1]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l ignore-manager -d 'Go ahead although the named GitOps tool or operator manages the workload; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l snapshot -d 'First take a VolumeSnapshot of each claim that changes, with this class or the driver\'s default' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l approve -d 'Run without asking if the plan has this ID, which --dry-run prints; otherwise exit 3' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l dry-run -d 'Stop after the plan; `server` includes the API server\'s verdict, `client` only reads' -r -f -a "none\t''
server\t''
client\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -s o -l output -d 'Print one document on stdout instead of text' -r -f -a "json\t''
yaml\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l timeout -d 'Stop waiting after this long, at the next safe point; 0 waits for ever' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l lease-seconds -d 'How long the workload stays locked after this process is killed' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -s A -l all-namespaces -d 'Look in every namespace'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l claims-only -d 'Grow the claims, and do not change the StatefulSet'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l allow-restart -d 'Stop pods if that is needed'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l allow-large -d 'Allow growth of more than tenfold'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -s y -l yes -d 'Run the plan without asking'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -l keep-going -d 'With several workloads, leave out those that are blocked or fail, and go on with the others'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resize" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l to -d 'The size to end at, or `current` for the present capacity' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l volume -d 'Bind the claim, which need not exist, to this Released volume. The volume that the claim has now is kept' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l parallel -d 'How many workloads may have a pod stopped at one time [default: 1]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l ignore-manager -d 'Go ahead although the named GitOps tool or operator manages the workload; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l snapshot -d 'First take a VolumeSnapshot of each claim that changes, with this class or the driver\'s default' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -s l -l selector -d 'Choose StatefulSets and claims by label' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l approve -d 'Run without asking if the plan has this ID, which --dry-run prints; otherwise exit 3' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l dry-run -d 'Stop after the plan; `server` includes the API server\'s verdict, `client` only reads' -r -f -a "none\t''
server\t''
client\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -s o -l output -d 'Print one document on stdout instead of text' -r -f -a "json\t''
yaml\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l timeout -d 'Stop waiting after this long, at the next safe point; 0 waits for ever' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l lease-seconds -d 'How long the workload stays locked after this process is killed' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l allow-restart -d 'Stop pods if that is needed'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l allow-large -d 'Allow growth of more than tenfold'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -s A -l all-namespaces -d 'Look in every namespace'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -s y -l yes -d 'Run the plan without asking'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -l keep-going -d 'With several workloads, leave out those that are blocked or fail, and go on with the others'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand recover" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l to-node -d 'Move the pod to this node' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l abandon -d 'Give this claim a new, empty volume although the old one may hold data. The old volume is kept. Can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l snapshot -d 'First take a VolumeSnapshot of each claim that changes, with this class or the driver\'s default' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -s l -l selector -d 'Choose StatefulSets and claims by label' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l approve -d 'Run without asking if the plan has this ID, which --dry-run prints; otherwise exit 3' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l dry-run -d 'Stop after the plan; `server` includes the API server\'s verdict, `client` only reads' -r -f -a "none\t''
server\t''
client\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -s o -l output -d 'Print one document on stdout instead of text' -r -f -a "json\t''
yaml\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l timeout -d 'Stop waiting after this long, at the next safe point; 0 waits for ever' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l lease-seconds -d 'How long the workload stays locked after this process is killed' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l delete-unused -d 'Once the pod has a node, delete the old volumes that no pod has used'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -s A -l all-namespaces -d 'Look in every namespace'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -s y -l yes -d 'Run the plan without asking'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -l keep-going -d 'With several workloads, leave out those that are blocked or fail, and go on with the others'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rollback" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -s f -l filename -d 'Read the StatefulSets and claims in this file or directory, or - for stdin; can be repeated' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -s k -l kustomize -d 'Read the StatefulSets and claims that `kubectl kustomize DIR` prints' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l parallel -d 'How many workloads may have a pod stopped at one time [default: 1]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l ignore-manager -d 'Go ahead although the named GitOps tool or operator manages the workload; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l snapshot -d 'First take a VolumeSnapshot of each claim that changes, with this class or the driver\'s default' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l approve -d 'Run without asking if the plan has this ID, which --dry-run prints; otherwise exit 3' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l dry-run -d 'Stop after the plan; `server` includes the API server\'s verdict, `client` only reads' -r -f -a "none\t''
server\t''
client\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -s o -l output -d 'Print one document on stdout instead of text' -r -f -a "json\t''
yaml\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l timeout -d 'Stop waiting after this long, at the next safe point; 0 waits for ever' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l lease-seconds -d 'How long the workload stays locked after this process is killed' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l allow-restart -d 'Stop pods if that is needed'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l allow-large -d 'Allow growth of more than tenfold'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -s y -l yes -d 'Run the plan without asking'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -l keep-going -d 'With several workloads, leave out those that are blocked or fail, and go on with the others'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand apply" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l class -d 'The StorageClass of the new volumes' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l template -d 'Move only the claims of this template; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l to-node -d 'Put the new volumes on this node' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l to-zone -d 'Put the new volumes in this zone' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l from-node -d 'Move the volumes that only this node can reach' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l from-zone -d 'Move the volumes that only this zone can reach' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l from-class -d 'Move the claims and templates of this StorageClass to --class' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l access-mode -d 'The access mode of the new volumes' -r -f -a "ReadWriteOnce\t''
ReadWriteOncePod\t''
ReadWriteMany\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l image -d 'This plugin\'s own image, for the pods that copy [default: $KUBECTL_VOLUME_IMAGE]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l max-downtime -d 'Stop no pod if its last pass is expected to take longer than this; 0 accepts any downtime' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -s l -l selector -d 'Choose StatefulSets and claims by label' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l parallel -d 'How many workloads may have a pod stopped at one time [default: 1]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l ignore-manager -d 'Go ahead although the named GitOps tool or operator manages the workload; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l snapshot -d 'First take a VolumeSnapshot of each claim that changes, with this class or the driver\'s default' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l approve -d 'Run without asking if the plan has this ID, which --dry-run prints; otherwise exit 3' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l dry-run -d 'Stop after the plan; `server` includes the API server\'s verdict, `client` only reads' -r -f -a "none\t''
server\t''
client\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -s o -l output -d 'Print one document on stdout instead of text' -r -f -a "json\t''
yaml\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l timeout -d 'Stop waiting after this long, at the next safe point; 0 waits for ever' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l lease-seconds -d 'How long the workload stays locked after this process is killed' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -s A -l all-namespaces -d 'Look in every namespace'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l allow-restart -d 'Stop pods if that is needed'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l allow-large -d 'Allow growth of more than tenfold'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -s y -l yes -d 'Run the plan without asking'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -l keep-going -d 'With several workloads, leave out those that are blocked or fail, and go on with the others'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand migrate" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -l class -d 'The VolumeSnapshotClass [default: the driver\'s default class]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -s l -l selector -d 'Choose StatefulSets and claims by label' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -l approve -d 'Run without asking if the plan has this ID, which --dry-run prints; otherwise exit 3' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -l dry-run -d 'Stop after the plan; `server` includes the API server\'s verdict, `client` only reads' -r -f -a "none\t''
server\t''
client\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -s o -l output -d 'Print one document on stdout instead of text' -r -f -a "json\t''
yaml\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -l timeout -d 'Stop waiting after this long, at the next safe point; 0 waits for ever' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -l lease-seconds -d 'How long the workload stays locked after this process is killed' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -s A -l all-namespaces -d 'Look in every namespace'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -s y -l yes -d 'Run the plan without asking'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -l keep-going -d 'With several workloads, leave out those that are blocked or fail, and go on with the others'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand snapshot" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l before -d 'Take the newest snapshots from before this time, such as 2026-01-02T15:00:00Z' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l from -d 'Take these snapshots, one for each claim; or, to undo a restore, the parked volumes as pv/NAME' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l parallel -d 'How many workloads may have a pod stopped at one time [default: 1]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l ignore-manager -d 'Go ahead although the named GitOps tool or operator manages the workload; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l snapshot -d 'First take a VolumeSnapshot of each claim that changes, with this class or the driver\'s default' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l approve -d 'Run without asking if the plan has this ID, which --dry-run prints; otherwise exit 3' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l dry-run -d 'Stop after the plan; `server` includes the API server\'s verdict, `client` only reads' -r -f -a "none\t''
server\t''
client\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -s o -l output -d 'Print one document on stdout instead of text' -r -f -a "json\t''
yaml\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l timeout -d 'Stop waiting after this long, at the next safe point; 0 waits for ever' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l lease-seconds -d 'How long the workload stays locked after this process is killed' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l allow-restart -d 'Stop pods if that is needed'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l allow-large -d 'Allow growth of more than tenfold'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -s y -l yes -d 'Run the plan without asking'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -l keep-going -d 'With several workloads, leave out those that are blocked or fail, and go on with the others'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand restore" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l parallel -d 'How many workloads may have a pod stopped at one time [default: 1]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l ignore-manager -d 'Go ahead although the named GitOps tool or operator manages the workload; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l snapshot -d 'First take a VolumeSnapshot of each claim that changes, with this class or the driver\'s default' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l approve -d 'Run without asking if the plan has this ID, which --dry-run prints; otherwise exit 3' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l dry-run -d 'Stop after the plan; `server` includes the API server\'s verdict, `client` only reads' -r -f -a "none\t''
server\t''
client\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -s o -l output -d 'Print one document on stdout instead of text' -r -f -a "json\t''
yaml\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l timeout -d 'Stop waiting after this long, at the next safe point; 0 waits for ever' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l lease-seconds -d 'How long the workload stays locked after this process is killed' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l allow-restart -d 'Stop pods if that is needed'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l allow-large -d 'Allow growth of more than tenfold'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -s y -l yes -d 'Run the plan without asking'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -l keep-going -d 'With several workloads, leave out those that are blocked or fail, and go on with the others'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand rename" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -s l -l selector -d 'Choose StatefulSets and claims by label' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l parallel -d 'How many workloads may have a pod stopped at one time [default: 1]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l image -d 'This plugin\'s own image, for the pods that copy [default: $KUBECTL_VOLUME_IMAGE]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l max-downtime -d 'Stop no pod if its last pass is expected to take longer than this; 0 accepts any downtime' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l approve -d 'Run without asking if the plan has this ID, which --dry-run prints; otherwise exit 3' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l dry-run -d 'Stop after the plan; `server` includes the API server\'s verdict, `client` only reads' -r -f -a "none\t''
server\t''
client\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -s o -l output -d 'Print one document on stdout instead of text' -r -f -a "json\t''
yaml\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l timeout -d 'Stop waiting after this long, at the next safe point; 0 waits for ever' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l lease-seconds -d 'How long the workload stays locked after this process is killed' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -s A -l all-namespaces -d 'Look in every namespace'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l abort -d 'Give up, and only get the pods running. Grown volumes stay grown, and an unfinished copy is deleted'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l allow-restart -d 'Stop pods if that is needed, although the first command did not allow it'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l allow-large -d 'Allow growth of more than tenfold'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -s y -l yes -d 'Run the plan without asking'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -l keep-going -d 'With several workloads, leave out those that are blocked or fail, and go on with the others'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand resume" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -l older-than -d 'Take only the volumes that were parked at least this long ago, which counts as naming them' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -l approve -d 'Run without asking if the plan has this ID, which --dry-run prints; otherwise exit 3' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -l dry-run -d 'Stop after the plan; `server` includes the API server\'s verdict, `client` only reads' -r -f -a "none\t''
server\t''
client\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -s o -l output -d 'Print one document on stdout instead of text' -r -f -a "json\t''
yaml\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -l timeout -d 'Stop waiting after this long, at the next safe point; 0 waits for ever' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -l lease-seconds -d 'How long the workload stays locked after this process is killed' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -s A -l all-namespaces -d 'Take the volumes that were parked from any namespace'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -s y -l yes -d 'Run the plan without asking'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -l keep-going -d 'With several workloads, leave out those that are blocked or fail, and go on with the others'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand prune" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l allow -d 'What workloads may ask for, with the annotations kubectl-volume.io/allow and autogrow' -r -f -a "recover\t''
rollback\t''
restart\t''
large\t''
autogrow\t''"
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l image -d 'The container image for --print-manifests' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l home -d 'The namespace in which watch mode stores its unfinished operations [default: kubectl-volume with -A, or else kubectl-volume-NAMESPACE]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l grace -d 'How long to wait before a stuck pod is rolled back, or a waiting claim is reported' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l settle -d 'How long a set must be Ready after a deploy before its template is changed' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l usage-interval -d 'The time within which --allow autogrow notices a full volume' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l prometheus -d 'Read used space from this Prometheus instead of the kubelets, which needs no `get nodes/proxy`' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l prometheus-label -d 'Use only the series with this label, such as cluster=prod; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l prometheus-token-file -d 'Send Prometheus the bearer token in this file' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l prometheus-header -d 'Send Prometheus the header \'NAME: VALUE\', or each line of @FILE; can be repeated' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l prometheus-ca-file -d 'Trust only the certificate authority in this PEM file for Prometheus' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l address -d 'The address to listen on' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l port -d 'The port of /healthz, /readyz and /metrics; 0 takes a free one' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l admission-port -d 'The port of the webhook' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l lease-seconds -d 'How long the workload stays locked after this process is killed' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -s A -l all-namespaces -d 'Watch every namespace'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l admission -d 'Serve the webhook that accepts a new size in volumeClaimTemplates'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l dry-run -d 'Only report, in the log and as events'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -l print-manifests -d 'Print the manifests that install it with these flags, and exit'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand watch" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand completion" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand completion" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand completion" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand completion" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand completion" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand completion" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand completion" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand version" -l kubeconfig -d 'Use this kubeconfig file only' -r -F
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand version" -l context -d 'Use this kubeconfig context' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand version" -s n -l namespace -d 'Work in this namespace' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand version" -l as -d 'Act as this user or service account' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand version" -l request-timeout -d 'Give up on one request after this long; 0 never does [default: 30s]' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand version" -s v -l v -d 'Log requests, and from 7 their headers. The other flags in `kubectl options` work too' -r
complete -c kubectl-volume -n "__fish_kubectl-volume_using_subcommand version" -s h -l help -d 'Print help (see more with \'--help\')'
