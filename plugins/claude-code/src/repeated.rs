//! Members that the lines of the tree repeat. They are kept only where they change.

use asr_core::json::Value;
use asr_core::record::{ConfigChange, SessionInfo};
use asr_core::tree::Entry;
use asr_core::{Emitter, Result};

use crate::header::repo;

/// The value that each member last had, as written.
#[derive(Default)]
pub(crate) struct Repeated([String; 13]);

const BRANCH: usize = 0;
const EFFORT: usize = 1;
const PERMISSION_MODE: usize = 2;

fn number_of(key: &str) -> Option<usize> {
    Some(match key {
        "gitBranch" => BRANCH,
        "effort" => EFFORT,
        "permissionMode" => PERMISSION_MODE,
        "cwd" => 3,
        "version" => 4,
        "entrypoint" => 5,
        "sessionId" => 6,
        "session_id" => 7,
        "agentId" => 8,
        "isSidechain" => 9,
        "userType" => 10,
        "slug" => 11,
        "perTurnEffort" => 12,
        _ => return None,
    })
}

impl Repeated {
    /// Starts from what the header says of its line.
    pub fn after_header(first: Value<'_>) -> Self {
        let mut repeated = Self::default();
        for key in ["gitBranch", "cwd", "version", "entrypoint"] {
            if let Some(number) = number_of(key) {
                first.get(key).raw().clone_into(&mut repeated.0[number]);
            }
        }
        repeated
    }

    /// Takes the members that say nothing new, and writes a record for a new branch or setting.
    pub fn take(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>) -> Result<()> {
        let (mut info, mut config) = (SessionInfo::default(), ConfigChange::default());
        for member in entry.line.value.member_values() {
            let Some(number) = number_of(member.escaped_key()) else { continue };
            if member.raw() == self.0[number] {
                member.mark_taken();
                continue;
            }
            member.raw().clone_into(&mut self.0[number]);
            match number {
                BRANCH => info.repos.extend(repo(entry.line.value)),
                EFFORT => config.effort = member.claim(),
                PERMISSION_MODE => config.permission_mode = member.claim(),
                _ => {}
            }
        }
        info.non_empty().map_or(Ok(()), |info| entry.write_beside(out, "branch", info))?;
        config.non_empty().map_or(Ok(()), |config| entry.write_beside(out, "config", config))
    }
}
