//! What is known about particular CSI drivers. `docs/drivers.md` describes the same table.

use crate::k8s::grpc::{Code, drivers_words, mentions};
use crate::k8s::size::Size;

pub(crate) struct DriverFact {
    /// An error's wording is recognised whichever driver gives it, because vendors rename the drivers.
    pub drivers: &'static [&'static str],
    pub fact: Fact,
    /// The upstream repository and file, or the report that quotes the provider.
    #[cfg_attr(not(test), expect(dead_code, reason = "it is for whoever checks the row"))]
    pub source: &'static str,
}

pub(crate) enum Fact {
    /// A fragment of the answer to an expansion, and what that answer means.
    Error(&'static str, Meaning),
    /// A limit only gives a warning, because providers change their limits.
    Limit(When, &'static str),
    /// The driver declares only the capability to expand offline.
    ExpandsOnlyDetached,
    /// The driver's volumes are on one node's own disks.
    IsNodeLocal,
    /// The driver stores a failed size in a resource of this kind, plural and group. From then on it
    /// answers any smaller request with that size, and grows nothing.
    KeepsFailedSize([&'static str; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    /// The expansion is succeeding.
    InProgress,
    /// The call came at a bad moment.
    TryAgain,
    /// The provider limits how often a volume may change.
    Cooldown,
    /// Volumes of this class grow only while they are detached.
    NeedsDetach,
    /// This one expansion needs a detach, which says nothing about the next.
    NeedsDetachForThisSize,
    BlockedBySnapshot,
    MissingSecret,
    /// This version of the driver cannot grow this volume at all. The text says what would.
    Unsupported(&'static str),
    /// The size is more than a limit, a quota or the free room allows.
    TooLarge,
    /// The node failed to enlarge the disk itself. The driver does not say why, and a full pool is the usual
    /// cause.
    DiskDidNotGrow,
}

pub(crate) enum When {
    Always,
    Above(Size),
    /// The new size is above this size, and the StorageClass has this `type`.
    TypeAbove(&'static str, Size),
    /// The volume grows from at most this size to more than this size.
    Crossing(Size),
    HandleHas(&'static str),
    /// The claim has a VolumeSnapshot.
    Snapshotted,
    /// The volume is of an in-tree type, and was migrated to the driver.
    Migrated,
}

const EBS: &[&str] = &["ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com"];
const GCE: &[&str] = &["pd.csi.storage.gke.io"];
const AZURE: &[&str] = &["disk.csi.azure.com"];
const CINDER: &[&str] = &["cinder.csi.openstack.org"];
const VSPHERE: &[&str] = &["csi.vsphere.vmware.com"];
const LONGHORN: &[&str] = &["driver.longhorn.io"];
const LVM: &[&str] = &["local.csi.openebs.io"];
const ZFS: &[&str] = &["zfs.csi.openebs.io"];
const OPENEBS: &[&str] = &[LVM[0], ZFS[0]];

const EBS_CLOUD: &str = "kubernetes-sigs/aws-ebs-csi-driver pkg/cloud/cloud.go";
const EBS_DOCS: &str = "kubernetes-sigs/aws-ebs-csi-driver docs, and AWS's limits for EBS";
const GCE_CODES: &str = "kubernetes-sigs/gcp-compute-persistent-disk-csi-driver pkg/common/utils.go";
const GCE_OPERATIONS: &str = "kubernetes-sigs/gcp-compute-persistent-disk-csi-driver gce-compute.go";
const GCE_CONTROLLER: &str = "kubernetes-sigs/gcp-compute-persistent-disk-csi-driver controller.go";
const AZURE_API: &str = "Azure's answer, as reports on kubernetes-sigs/azuredisk-csi-driver quote it";
const CINDER_VOLUMES: &str = "kubernetes/cloud-provider-openstack openstack_volumes.go";
const VSPHERE_CONTROLLER: &str = "kubernetes-sigs/vsphere-csi-driver pkg/csi/service/vanilla/controller.go";
const LONGHORN_CONTROLLER: &str = "longhorn/longhorn-manager csi/controller_server.go";
const LVM_CONTROLLER: &str = "openebs/lvm-localpv pkg/driver/controller.go";
const ZFS_CONTROLLER: &str = "openebs/zfs-localpv pkg/driver/controller.go";

const fn row(drivers: &'static [&'static str], fact: Fact, source: &'static str) -> DriverFact {
    DriverFact { drivers, fact, source }
}

#[rustfmt::skip]
pub(crate) const FACTS: &[DriverFact] = {
    use Fact::*;
    use Meaning::*;
    &[
        row(EBS, Error("is still being expanded", InProgress), EBS_CLOUD),
        row(EBS, Error("in OPTIMIZING state", Cooldown), EBS_CLOUD),
        row(EBS, Error("VolumeModificationRateExceeded", Cooldown), "AWS's answer, in kubernetes/kubernetes#131397"),
        row(EBS, Error("VolumeModificationSizeLimitExceeded", TooLarge), EBS_CLOUD),
        row(EBS, Limit(When::Always,
            "EBS allows a volume only a few modifications a day, one at a time, and this resize is one of \
             them. Ask for enough at once"), EBS_DOCS),
        row(EBS, Limit(When::TypeAbove("gp2", Size::gi(16 << 10)), "A gp2 volume holds at most 16Ti"), EBS_DOCS),
        row(EBS, Limit(When::Above(Size::gi(64 << 10)), "An EBS volume holds at most 64Ti"), EBS_DOCS),

        // The driver gives the first of these the code ResourceExhausted, and the next two FailedPrecondition.
        row(GCE, Error("googleapi: Error 429", TryAgain), GCE_CODES),
        row(GCE, Error("googleapi: Error 409", TryAgain), GCE_CODES),
        row(GCE, Error("googleapi: Error 412", TryAgain), GCE_CODES),
        row(GCE, Error("RATE_LIMIT_EXCEEDED", TryAgain), GCE_OPERATIONS),
        row(GCE, Error("RESOURCE_OPERATION_RATE_EXCEEDED", TryAgain), GCE_OPERATIONS),
        row(GCE, Error("QUOTA_EXCEEDED", TooLarge), GCE_OPERATIONS),
        row(GCE, Limit(When::Above(Size::gi(64 << 10)), "A Persistent Disk holds at most 64Ti"), "Google's limits for disks"),
        row(GCE, Limit(When::HandleHas("/zones/multi-zone/"), "A multi-zone disk cannot grow"), GCE_CONTROLLER),

        row(AZURE, Error("only supported on Unattached disk", NeedsDetach),
            "kubernetes-sigs/azuredisk-csi-driver azure_managedDiskController.go"),
        row(AZURE, Error("Change in disk property of VM of size", NeedsDetach), AZURE_API),
        row(AZURE, Error("attached to running VM", NeedsDetach), AZURE_API),
        row(AZURE, Error("attached to a running VM", NeedsDetachForThisSize), AZURE_API),
        row(AZURE, Error("when attached to a VM", NeedsDetachForThisSize), AZURE_API),
        // The driver turns caching off when it attaches a disk of this size.
        row(AZURE, Error("Only Disk CachingType 'None'", NeedsDetachForThisSize), AZURE_API),
        row(AZURE, Limit(When::Crossing(Size::gi(4095)),
            "To pass 4095Gi, an Azure disk must be detached, unless it is Premium SSD v2 or Ultra. \
             That needs --allow-restart"), "kubernetes-sigs/azuredisk-csi-driver azure_controller_common.go"),

        row(CINDER, Error("online resize is not available", NeedsDetach), CINDER_VOLUMES),
        row(CINDER, Error("when status is extending", InProgress), CINDER_VOLUMES),

        row(VSPHERE, Error("with existing snapshots", BlockedBySnapshot), VSPHERE_CONTROLLER),
        row(VSPHERE, Error("Online volume expansion is not supported", NeedsDetach),
            "kubernetes-sigs/vsphere-csi-driver common_controller_helper.go"),
        row(VSPHERE, Error("cannot expand migrated vSphere volume", Unsupported(
            "The driver grows a volume that was migrated from the in-tree plugin only from version 3.1. Upgrade \
             the driver, and Kubernetes tries again by itself")),
            "kubernetes-sigs/vsphere-csi-driver v3.0.0 pkg/csi/service/vanilla/controller.go"),
        row(VSPHERE, Limit(When::Always,
            "vSphere refuses to grow a disk with a snapshot, and backup tools can leave ones that Kubernetes \
             does not show"), "kubernetes-sigs/vsphere-csi-driver#2623"),
        row(VSPHERE, Limit(When::Snapshotted, "The driver refuses while a snapshot exists"), VSPHERE_CONTROLLER),
        row(VSPHERE, Limit(When::Migrated,
            "Before version 3.1, the driver cannot grow a volume that was migrated from the in-tree plugin"),
            "kubernetes-sigs/vsphere-csi-driver v3.0.0 pkg/csi/service/vanilla/controller.go"),

        // The code is FailedPrecondition, although the volume is only between two states.
        row(LONGHORN, Error("for controller volume expansion", TryAgain), LONGHORN_CONTROLLER),
        row(LONGHORN, Error("more bytes to disk", TooLarge), "longhorn/longhorn-manager CheckReplicasSizeExpansion"),
        row(LONGHORN, Limit(When::Above(Size::gi((16 << 10) - 1)),
            "With Longhorn's v1 engine, an ext4 volume must stay below 16Ti"), "longhorn/longhorn-manager"),

        row(OPENEBS, IsNodeLocal, "openebs/lvm-localpv and openebs/zfs-localpv pkg/driver/agent.go"),
        row(OPENEBS, Error("failed to handle NodeExpandVolume Request", DiskDidNotGrow),
            "openebs/lvm-localpv and openebs/zfs-localpv pkg/driver/agent.go"),
        row(LVM, KeepsFailedSize(["LVMVolume", "lvmvolumes", "local.openebs.io"]), LVM_CONTROLLER),
        row(LVM, Error("active snapshots", BlockedBySnapshot), LVM_CONTROLLER),
        row(LVM, Limit(When::Snapshotted, "The driver refuses while a snapshot exists"), LVM_CONTROLLER),
        row(ZFS, KeepsFailedSize(["ZFSVolume", "zfsvolumes", "zfs.openebs.io"]), ZFS_CONTROLLER),
        row(ZFS, Limit(When::Always, "If the pool lacks room, the dataset's quota can rise although the expansion fails"),
            "openebs/zfs-localpv#649"),

        row(&["topolvm.io", "topolvm.cybozu.com"], IsNodeLocal, "topolvm/topolvm"),
        row(&["linodebs.csi.linode.com"], ExpandsOnlyDetached, "linode/linode-blockstorage-csi-driver internal/driver"),
        row(&["nfs.csi.k8s.io"], Limit(When::Always, "The driver only records the new size. The share gets no more room"),
            "kubernetes-csi/csi-driver-nfs"),
        // The resizer says this itself, before it calls any driver.
        row(&[], Error("error getting secret", MissingSecret), "kubernetes-csi/external-resizer pkg/resizer"),
    ]
};

pub(crate) fn facts_about(driver: Option<&str>) -> impl Iterator<Item = &'static Fact> {
    FACTS
        .iter()
        .filter(move |row| driver.is_some_and(|driver| row.drivers.contains(&driver)))
        .map(|row| &row.fact)
}

pub(crate) fn is_node_local(driver: &str) -> bool {
    facts_about(Some(driver)).any(|fact| matches!(fact, Fact::IsNodeLocal))
}

/// Words with which a driver that is not in the table says that the volume must not be in use.
const ABOUT_USE: &[&str] = &[
    "in use",
    "in-use",
    "is attached",
    "while attached",
    "offline",
    "is published",
    "is mounted",
    "detach it",
    "be detached",
];

/// Returns what an expansion error means, if its words say so. The gRPC code alone never does.
pub(crate) fn meaning_of(error: &str) -> Option<Meaning> {
    let listed = FACTS.iter().find_map(|row| match row.fact {
        Fact::Error(fragment, meaning) if mentions(error, &[fragment]) => Some(meaning),
        _ => None,
    });
    // The CSI specification gives this code to a volume that is in use, but drivers use it for more.
    let says_in_use = Code::of(error) == Code::FailedPrecondition && mentions(error, ABOUT_USE);
    let general = [("snapshot", Meaning::BlockedBySnapshot), ("secret", Meaning::MissingSecret)];
    let general = general.into_iter().find(|(word, _)| mentions(error, &[word])).map(|(_, meaning)| meaning);
    let is_unimplemented = drivers_words(error).starts_with("Unimplemented");
    let unsupported =
        Meaning::Unsupported("This version of the driver cannot grow the volume, so check for a newer one");
    listed
        .or(is_unimplemented.then_some(unsupported))
        .or(general)
        .or(says_in_use.then_some(Meaning::NeedsDetach))
}
