//! Where a volume's data is. Two PersistentVolumes can name the same storage, because the provisioners of
//! directories build the path from a pattern that need not be unique.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::json::Json;
use super::storage::Volume;

struct Directory {
    /// The file server or the nodes that have the directory. Without any, every node has it.
    hosts: BTreeSet<String>,
    is_on_server: bool,
    path: PathBuf,
}

impl Directory {
    fn of(volume: &Volume) -> Option<Self> {
        let spec = volume.raw.at("/spec");
        if let Some(path) = spec.text("/hostPath/path").or(spec.text("/local/path")) {
            let terms = spec.items("/nodeAffinity/required/nodeSelectorTerms");
            let rules = terms
                .iter()
                .flat_map(|term| term.items("/matchExpressions").iter().chain(term.items("/matchFields")));
            let hosts = rules.flat_map(|rule| rule.texts("/values")).collect();
            return Some(Self { hosts, is_on_server: false, path: normalized(&path) });
        }
        if let Some(server) = spec.text("/nfs/server") {
            return Some(Self::on_server(server, &spec.text("/nfs/path")?));
        }
        // csi-driver-nfs has `server` and `share`, and csi-driver-smb has `source`. Both ignore a key's case.
        let attributes = spec.text_map("/csi/volumeAttributes");
        let attribute = |wanted: &str| {
            let found = attributes.iter().find(|(key, _)| key.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.as_str())
        };
        let subdirectory = attribute("subdir").unwrap_or_default();
        if let (Some(server), Some(share)) = (attribute("server"), attribute("share")) {
            return Some(Self::on_server(server.to_owned(), &format!("{share}/{subdirectory}")));
        }
        let (server, share) = attribute("source")?.strip_prefix("//")?.split_once('/')?;
        Some(Self::on_server(server.to_owned(), &format!("{share}/{subdirectory}")))
    }

    fn on_server(server: String, path: &str) -> Self {
        Self { hosts: [server.to_lowercase()].into(), is_on_server: true, path: normalized(path) }
    }

    fn overlaps(&self, other: &Self) -> bool {
        let share_host =
            self.hosts.is_empty() || other.hosts.is_empty() || !self.hosts.is_disjoint(&other.hosts);
        self.is_on_server == other.is_on_server
            && share_host
            && (self.path.starts_with(&other.path) || other.path.starts_with(&self.path))
    }
}

fn normalized(path: &str) -> PathBuf {
    let mut normal = PathBuf::from("/");
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = normal.pop(),
            name => normal.push(name),
        }
    }
    normal
}

impl Volume {
    pub(crate) fn is_directory(&self) -> bool {
        Directory::of(self).is_some()
    }

    /// Whether the volume's path lacks the volume's own name, so that its provisioner may give it out again.
    pub(crate) fn has_reusable_path(&self) -> bool {
        Directory::of(self)
            .is_some_and(|directory| !directory.path.to_string_lossy().contains(&self.meta.name))
    }

    /// Whether this volume's storage is, contains or lies inside that of another volume.
    pub(crate) fn shares_storage_with(&self, other: &Self) -> bool {
        if self.meta.name == other.meta.name {
            return false;
        }
        if self.handle().is_some() && self.handle() == other.handle() && self.driver == other.driver {
            return true;
        }
        Directory::of(self).zip(Directory::of(other)).is_some_and(|(own, other)| own.overlaps(&other))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn storage_is_shared_if_one_directory_is_or_contains_the_other() {
        let nfs = |server, path| json!({"nfs": {"server": server, "path": path}});
        let csi = |handle, attributes| json!({"csi": {"driver": "d", "volumeHandle": handle, "volumeAttributes": attributes}});
        let local = |node, path| {
            let rule = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
            json!({"local": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}})
        };
        let volume = |name: &str, spec: &Value| Volume::of(json!({"metadata": {"name": name}, "spec": spec}));
        for (one, other, is_shared) in [
            (nfs("nas", "/x/db"), nfs("nas", "/x/db/"), true),
            (nfs("nas", "/x/db"), nfs("NAS", "/x//"), true),
            (nfs("nas", "/x/db"), nfs("nas", "/x/web/../db/wal"), true),
            (nfs("nas", "/x/db"), nfs("nas", "/x/db2"), false),
            (nfs("nas", "/x/db"), nfs("other", "/x/db"), false),
            (nfs("nas", "/x/db"), csi("1", json!({"server": "nas", "share": "/x", "subDir": "db"})), true),
            (nfs("nas", "/x/db"), csi("1", json!({"server": "nas", "share": "/x", "subdir": "web"})), false),
            (
                csi("1", json!({"source": "//nas/x", "subdir": "db"})),
                csi("2", json!({"source": "//nas/x"})),
                true,
            ),
            (csi("1", json!({})), csi("1", json!({})), true),
            (csi("1", json!({})), csi("2", json!({})), false),
            (local("a", "/disks/1"), local("a", "/disks"), true),
            (local("a", "/disks/1"), local("b", "/disks/1"), false),
            (local("a", "/disks/1"), json!({"hostPath": {"path": "/disks/1"}}), true),
            (nfs("nas", "/disks/1"), json!({"hostPath": {"path": "/disks/1"}}), false),
        ] {
            let (a, b) = (volume("a", &one), volume("b", &other));
            assert_eq!(
                [a.shares_storage_with(&b), b.shares_storage_with(&a)],
                [is_shared; 2],
                "{one} {other}"
            );
        }
    }
}
