//! The platforms that a release covers, under the names that krew takes from Go.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    Linux,
    Darwin,
    Windows,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    Amd64,
    Arm64,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Platform {
    pub os: Os,
    pub arch: Arch,
}

impl Platform {
    pub fn of_target(triple: &str) -> Result<Self> {
        let parts: Vec<&str> = triple.split('-').collect();
        let os = match parts.get(2) {
            Some(&"linux") => Os::Linux,
            Some(&"darwin") => Os::Darwin,
            Some(&"windows") => Os::Windows,
            _ => bail!("cannot package for {triple}: it is not a Linux, macOS or Windows target"),
        };
        let arch = match parts.first() {
            Some(&"x86_64") => Arch::Amd64,
            Some(&"aarch64") => Arch::Arm64,
            _ => bail!("cannot package for {triple}: it is not an x86_64 or aarch64 target"),
        };
        Ok(Self { os, arch })
    }

    pub fn binary_name(self) -> &'static str {
        if self.os == Os::Windows { "kubectl-volume.exe" } else { "kubectl-volume" }
    }

    pub fn archive_name(self, version: &str) -> String {
        let platform = format!("{:?}-{:?}", self.os, self.arch).to_lowercase();
        format!("kubectl-volume-{version}-{platform}.tar.gz")
    }
}
