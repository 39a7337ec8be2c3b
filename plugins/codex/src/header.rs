//! `session_meta`, and what it tells about the lines after it.

use asr_core::json::{Json, Text, Value};
use asr_core::record::*;
use asr_core::{Meta, shape};

use crate::session_ref;

pub const FORMAT: &str = "codex-rollout";

shape! {
    pub struct AgentFacts<'a> {
        nickname: Option<Text<'a>> = "nickname",
        path: Option<Text<'a>> = "path",
        role: Option<Text<'a>> = "role",
        depth: Option<u64> = "depth",
    }

    pub struct Creator<'a> { user_id: Option<Json<'a>> = "userId", account_id: Option<Json<'a>> = "accountId" }

    pub struct IdentityRecovery<'a> { basename: Text<'a> = "basename", corroborated_by: Text<'a> = "corroboratedBy" }
}

/// What mapping a line may need to know about its thread.
#[derive(Default)]
pub struct ThreadFacts {
    pub id: String,
    /// The root of the spawn tree.
    pub root: Option<String>,
    pub parent: Option<String>,
    pub agent_path: Option<String>,
    /// Its input comes from another agent, not from a person.
    pub is_delegated: bool,
    /// Of a generation that stores no events.
    pub is_bare: bool,
    /// In a memory consolidation, the folder that it works in.
    pub memories: Option<String>,
}

fn spawn(header: Value<'_>) -> Value<'_> {
    header.get("source").get("subagent").get("thread_spawn")
}

pub fn spawning_thread(header: Value<'_>) -> Option<String> {
    spawn(header).get("parent_thread_id").or(header.get("parent_thread_id")).read()
}

impl ThreadFacts {
    pub fn of(header: Value<'_>, is_bare: bool) -> Self {
        let (id, parent, source) =
            (header.peek::<String>("id").unwrap_or_default(), spawning_thread(header), header.get("source"));
        let is_delegated = parent.is_some() || source.get("subagent").exists() || source.get("internal").exists();
        let purposes = [source.get("internal"), source.get("subagent"), header.get("thread_source"), source];
        let consolidates = purposes.iter().any(|purpose| purpose.tag().ends_with("memory_consolidation"));
        let is_child_of_root = spawn(header).peek::<u64>("depth") == Some(1);
        Self {
            root: header
                .peek("session_id")
                .or_else(|| if is_delegated { parent.clone().filter(|_| is_child_of_root) } else { Some(id.clone()) }),
            agent_path: header.get("agent_path").or(spawn(header).get("agent_path")).read(),
            memories: consolidates.then(|| header.peek("cwd").unwrap_or_default()),
            is_delegated: is_delegated || consolidates,
            id,
            parent,
            is_bare,
        }
    }
}

/// Fills in `blank` from the header. `inherits` is what its base or its copied prefix came to.
pub fn session<'a>(
    blank: Session<'a>,
    header: Value<'a>,
    facts: &ThreadFacts,
    inherits: Option<Inherits<'a>>,
) -> Session<'a> {
    header.get("id").mark_taken();
    let lineage = lineage(header, facts, inherits);
    Session {
        agent: Agent { version: header.take("cli_version"), ..blank.agent },
        started_at: header.take("timestamp"),
        repos: repo(header).into_iter().collect(),
        cwd: header.take("cwd"),
        client: header.take("originator").map(|name| Client { name }),
        trigger: Trigger { native: header.take("thread_source"), source: None }.non_empty(),
        system_prompt: header.get("base_instructions").take("text").or_else(|| header.take("instructions")),
        lineage: lineage.non_empty(),
        ..blank
    }
}

pub fn repo(header: Value<'_>) -> Option<Repo<'_>> {
    let git = header.get("git");
    Repo { path: None, remote: git.take("repository_url"), branch: git.take("branch"), head: git.take("commit_hash") }
        .non_empty()
}

fn lineage<'a>(header: Value<'a>, facts: &ThreadFacts, inherits: Option<Inherits<'a>>) -> Lineage<'a> {
    let purpose = header.get("source").get("subagent");
    let role = agent_role(header).or(purpose.get("other")).or(purpose).read();
    let spawned_by = facts.parent.as_deref().map(|parent| SpawnedBy {
        session: session_ref(parent),
        role,
        call_id: None,
        evidence: Evidence::NativeField,
    });
    let forked_from = header.take::<String>("forked_from_id").map(|origin| {
        let bound = header.get("forked_from_ordinal_exclusive").read::<u64>();
        let ordinal = bound.map_or_else(|| inherits.as_ref()?.through_ordinal, |bound| bound.checked_sub(1));
        ForkedFrom { session: session_ref(&origin), ordinal, evidence: Evidence::NativeField }
    });
    let copied = inherits
        .as_ref()
        .filter(|inherits| inherits.mode == InheritMode::Copied)
        .and_then(|inherits| inherits.from.clone());
    let forked_from =
        forked_from.or(copied.map(|session| ForkedFrom { session, ordinal: None, evidence: Evidence::Derived }));
    let inherits_nothing = inherits.as_ref().is_some_and(|inherits| inherits.mode == InheritMode::None);
    let root = (!facts.is_delegated && forked_from.is_none() && inherits_nothing).then_some(true);
    Lineage { root, spawned_by, forked_from, inherits }
}

fn agent_role(header: Value<'_>) -> Value<'_> {
    header.get("agent_role").or(header.get("agent_type")).or(spawn(header).get("agent_role"))
}

/// Takes the members that have a destination. Whatever is left after that belongs under `thread`.
pub fn destinations(header: Value<'_>) -> impl Fn(&mut Meta<'_>) {
    let either = |key| header.get(key).or(spawn(header).get(key)).claim();
    let agent = AgentFacts {
        nickname: either("agent_nickname"),
        path: either("agent_path"),
        role: agent_role(header).claim(),
        depth: spawn(header).take("depth"),
    };
    let creator = Creator { user_id: header.take("creator_user_id"), account_id: header.take("creator_account_id") };
    let (agent, creator) = (agent.non_empty(), creator.non_empty());
    move |meta| {
        meta.put("agent", &agent);
        meta.put("creator", &creator);
        meta.leftover("thread", header.leftover());
        header.mark_taken();
    }
}
