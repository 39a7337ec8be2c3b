//! Turns, and the settings, instructions and plans that they run under.

use super::shape::vocabulary;
use super::{Address, Basis, Evidence, Failure};
use crate::json::{Json, Text};
use crate::shape;

vocabulary! {
    pub enum Activity { Running = "running", Idle = "idle" }

    pub enum StopReason { EndTurn = "end_turn", Error = "error", Cancelled = "cancelled" }

    pub enum PlanType { Items = "items", Document = "document", Goal = "goal" }
}

shape! {
    pub struct State<'a> {
        state: Activity = "state",
        stop_reason: Option<StopReason> = "stopReason",
        error: Option<Failure<'a>> = "error",
        trigger: Option<Trigger<'a>> = "trigger",
        root_turn: Option<TurnRef<'a>> = "rootTurn",
        parent_turn: Option<TurnRef<'a>> = "parentTurn",
    }

    /// What started a session or a turn.
    pub struct Trigger<'a> { native: Option<Json<'a>> = "native", source: Option<Address<'a>> = "source" }

    pub struct TurnRef<'a> { session: Option<Text<'a>> = "session", turn_id: Text<'a> = "turnId" }

    pub struct ConfigChange<'a> {
        /// `true` for the whole configuration; otherwise only what changed is given.
        snapshot: Option<bool> = "snapshot",
        model: Option<Text<'a>> = "model",
        effort: Option<Text<'a>> = "effort",
        permission_mode: Option<Text<'a>> = "permissionMode",
        sandbox: Option<Sandbox<'a>> = "sandbox",
        options: Option<Json<'a>> = "options",
    }

    pub struct Sandbox<'a> {
        mode: Option<Text<'a>> = "mode",
        network: Option<bool> = "network",
        writable_roots: Option<Vec<Text<'a>>> = "writableRoots",
    }

    /// Standing instructions as the harness knew them. What reached the model is in messages.
    pub struct Instructions<'a> {
        kind: Text<'a> = "kind",
        path: Option<Text<'a>> = "path",
        text: Option<Text<'a>> = "text",
    }

    pub struct Plan<'a> {
        plan_type: PlanType = "planType",
        plan_id: Option<Text<'a>> = "planId",
        id_source: Option<Basis> = "idSource",
        call_id: Option<Text<'a>> = "callId",
        status: Option<Text<'a>> = "status",
        /// A document's body, a goal's objective, or the explanation of a list.
        text: Option<Text<'a>> = "text",
        items: Option<Vec<PlanItem<'a>>> = "items",
        budget: Option<Allowance> = "budget",
        used: Option<Allowance> = "used",
    }

    pub struct PlanItem<'a> { text: Option<Text<'a>> = "text", status: Option<Text<'a>> = "status" }

    pub struct Allowance { tokens: Option<u64> = "tokens", seconds: Option<u64> = "seconds" }

    pub struct MemoryChange<'a> {
        store: Text<'a> = "store",
        scope: Option<Text<'a>> = "scope",
        op: Text<'a> = "op",
        target: Option<MemoryTarget<'a>> = "target",
        cause: Option<Cause<'a>> = "cause",
    }

    pub struct MemoryTarget<'a> { path: Text<'a> = "path" }

    pub struct Cause<'a> { call_id: Text<'a> = "callId" }

    /// An event in version control, such as a linked pull request.
    pub struct Vcs<'a> {
        action: Text<'a> = "action",
        url: Option<Text<'a>> = "url",
        head: Option<Text<'a>> = "head",
        evidence: Option<Evidence> = "evidence",
    }
}
