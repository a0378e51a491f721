//! What all sessions of this machine share when they run commands: the queue for checks, and the sandbox.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use kelpie_agents::workspace::policy::SandboxSetting;
use kelpie_monitor::sandbox::{self, SandboxSupport};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::locked;

/// A check takes its share of these, so that sessions with different limits can use one fair queue.
const PERMIT_COUNT: u32 = 1 << 28;

#[derive(Default)]
pub struct SharedResources {
    check_queues: Mutex<HashMap<PathBuf, Weak<Semaphore>>>,
    sandbox_probes: tokio::sync::Mutex<Vec<(SandboxSetting, SandboxSupport)>>,
}

/// One check's entry in its repository's queue.
pub struct CheckQueue {
    semaphore: Arc<Semaphore>,
    share: u32,
}

impl CheckQueue {
    pub fn try_acquire_slot(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.semaphore).try_acquire_many_owned(self.share).ok()
    }

    pub async fn acquire_slot(&self) -> anyhow::Result<OwnedSemaphorePermit> {
        Ok(Arc::clone(&self.semaphore).acquire_many_owned(self.share).await?)
    }
}

impl SharedResources {
    pub fn get_check_queue(&self, repository: &Path, max_concurrent_checks: u32) -> CheckQueue {
        let mut queues = locked(&self.check_queues);
        queues.retain(|_, queue| queue.strong_count() > 0);
        let existing = queues.get(repository).and_then(Weak::upgrade);
        let semaphore = existing.unwrap_or_else(|| Arc::new(Semaphore::new(PERMIT_COUNT as usize)));
        queues.insert(repository.into(), Arc::downgrade(&semaphore));
        CheckQueue { semaphore, share: PERMIT_COUNT / max_concurrent_checks.max(1) }
    }

    /// Each setting is probed once, by running `binary` against the state directory `home`.
    pub async fn get_sandbox_support(&self, setting: SandboxSetting, binary: &Path, home: &Path) -> SandboxSupport {
        let mut probes = self.sandbox_probes.lock().await;
        if let Some((_, support)) = probes.iter().find(|(probed, _)| *probed == setting) {
            return support.clone();
        }
        let support = sandbox::detect_mechanism(binary, setting, home).await;
        // A failure may have a passing cause, such as a limit on processes, and must not last.
        probes.extend(support.is_ok().then(|| (setting, support.clone())));
        support
    }
}
