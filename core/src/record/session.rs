//! Records about a session as a whole: its header, its lineage and its current state.

use super::shape::vocabulary;
use super::{Part, Trigger};
use crate::json::{Json, Text};
use crate::shape;

vocabulary! {
    /// What a link between sessions rests on.
    pub enum Evidence {
        NativeField = "native_field",
        NativeStructure = "native_structure",
        Reported = "reported",
        Derived = "derived",
    }

    pub enum InheritMode { Referenced = "referenced", Copied = "copied", None = "none" }

    pub enum TitleSource { User = "user", Model = "model", FirstPrompt = "first_prompt" }
}

shape! {
    /// The header, which is the first record of every stream.
    pub struct Session<'a> {
        format_version: Text<'a> = "formatVersion",
        agent: Agent<'a> = "agent",
        session_id: Text<'a> = "sessionId",
        producer: Producer<'a> = "producer",
        started_at: Option<Text<'a>> = "startedAt",
        cwd: Option<Text<'a>> = "cwd",
        repos: Vec<Repo<'a>> = "repos",
        client: Option<Client<'a>> = "client",
        trigger: Option<Trigger<'a>> = "trigger",
        lineage: Option<Lineage<'a>> = "lineage",
        system_prompt: Option<Text<'a>> = "systemPrompt",
    }

    pub struct Agent<'a> { name: Text<'a> = "name", version: Option<Text<'a>> = "version" }

    pub struct Client<'a> { name: Text<'a> = "name" }

    pub struct Producer<'a> {
        name: Text<'a> = "name",
        version: Text<'a> = "version",
        method: Text<'a> = "method",
        source: ProducerSource<'a> = "source",
        /// The facts that this stream cannot give exactly.
        lossy: Option<Vec<Text<'a>>> = "lossy",
    }

    pub struct ProducerSource<'a> { format: Text<'a> = "format" }

    pub struct Repo<'a> {
        path: Option<Text<'a>> = "path",
        remote: Option<Text<'a>> = "remote",
        branch: Option<Text<'a>> = "branch",
        head: Option<Text<'a>> = "head",
    }

    /// Sessions are named as `<agent>:<sessionId>`.
    pub struct Lineage<'a> {
        root: Option<bool> = "root",
        spawned_by: Option<SpawnedBy<'a>> = "spawnedBy",
        forked_from: Option<ForkedFrom<'a>> = "forkedFrom",
        inherits: Option<Inherits<'a>> = "inherits",
    }

    pub struct SpawnedBy<'a> {
        session: Text<'a> = "session",
        role: Option<Text<'a>> = "role",
        call_id: Option<Text<'a>> = "callId",
        evidence: Evidence = "evidence",
    }

    pub struct ForkedFrom<'a> {
        session: Text<'a> = "session",
        ordinal: Option<u64> = "ordinal",
        evidence: Evidence = "evidence",
    }

    /// Where the history before a session's own comes from.
    pub struct Inherits<'a> {
        mode: InheritMode = "mode",
        from: Option<Text<'a>> = "from",
        through_ordinal: Option<u64> = "throughOrdinal",
        /// The last inherited record in the stream of `from`.
        through_id: Option<Text<'a>> = "throughId",
        /// The last copied record in this stream.
        local_through_id: Option<Text<'a>> = "localThroughId",
        evidence: Option<Evidence> = "evidence",
    }

    /// Facts about the session that were set or found after its header. Later ones override earlier ones.
    pub struct SessionInfo<'a> {
        title: Option<Text<'a>> = "title",
        title_source: Option<TitleSource> = "titleSource",
        flags: Option<Flags> = "flags",
        project: Option<Project<'a>> = "project",
        repos: Vec<Repo<'a>> = "repos",
        queued_input: Vec<QueuedInput<'a>> = "queuedInput",
        lossy: Vec<Text<'a>> = "lossy",
    }

    pub struct Flags {
        pinned: Option<bool> = "pinned",
        archived: Option<bool> = "archived",
        unread: Option<bool> = "unread",
    }

    pub struct Project<'a> {
        id: Option<Text<'a>> = "id",
        name: Option<Text<'a>> = "name",
        roots: Vec<Text<'a>> = "roots",
    }

    /// Input that was waiting to be delivered.
    pub struct QueuedInput<'a> {
        id: Option<Text<'a>> = "id",
        content: Vec<Part<'a>> = "content",
        native: Option<Json<'a>> = "native",
    }
}

impl Inherits<'_> {
    pub fn none() -> Self {
        Self { mode: InheritMode::None, ..Self::default() }
    }
}

impl Lineage<'_> {
    /// A session that is known to have no parent.
    pub fn root() -> Self {
        Self { root: Some(true), inherits: Some(Inherits::none()), ..Self::default() }
    }
}
