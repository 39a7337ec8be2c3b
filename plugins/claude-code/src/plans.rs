//! Plans, task lists and questions, which Claude Code keeps in the input and results of tools.

use std::collections::VecDeque;

use asr_core::json::{Text, Value};
use asr_core::record::{
    Answer, Basis, Body, InputMode, InputRequest, InputResponse, Plan, PlanItem, PlanType, Question,
};

/// Every change repeats the whole list, so the oldest tasks of a longer one are left to their calls.
const MOST_TASKS: usize = 200;

pub(crate) fn in_call<'a>(name: &str, input: Value<'a>, call_id: &Option<Text<'a>>) -> Option<Body<'a>> {
    Some(match name {
        "TodoWrite" => {
            let item = |todo: Value<'a>| PlanItem { text: todo.peek("content"), status: todo.peek("status") };
            list("todos", input.get("todos").items().map(item).collect(), call_id.clone())
        }
        "ExitPlanMode" | "exit_plan_mode" => {
            let (text, status) = (Some(input.peek("plan")?), Some("proposed".into()));
            Plan { plan_type: PlanType::Document, call_id: call_id.clone(), text, status, ..Plan::default() }.into()
        }
        "AskUserQuestion" => {
            let questions = input.get("questions").items().map(question).collect();
            InputRequest { mode: InputMode::Questions, call_id: call_id.clone(), blocking: Some(true), questions }
                .into()
        }
        _ => return None,
    })
}

fn list<'a>(name: &'static str, items: Vec<PlanItem<'a>>, call_id: Option<Text<'a>>) -> Body<'a> {
    let (plan_id, id_source) = (Some(name.into()), Some(Basis::Derived));
    Plan { plan_type: PlanType::Items, plan_id, id_source, call_id, items: Some(items), ..Plan::default() }.into()
}

/// Answers name a question by its text, so that is its ID.
fn question(question: Value<'_>) -> Question<'_> {
    Question::asked(question.peek("question"), question)
}

/// A question that was declined has a response without answers.
pub(crate) fn answers<'a>(outcome: Value<'a>, call_id: Option<Text<'a>>) -> Body<'a> {
    let answer = |(question, value): (Text<'a>, Value<'a>)| Answer {
        question_id: Some(question),
        values: value.claim().or_else(|| Some(vec![value.claim()?])),
        withheld: None,
    };
    let answers = outcome.get("answers");
    InputResponse { call_id, answers: answers.exists().then(|| answers.members().map(answer).collect()) }.into()
}

/// The task list, as the calls so far have left it.
#[derive(Default)]
pub(crate) struct Tasks(VecDeque<(String, PlanItem<'static>)>);

impl Tasks {
    pub fn create<'a>(&mut self, input: Value<'_>, id: &str, call_id: Option<Text<'a>>) -> Body<'a> {
        if self.0.len() == MOST_TASKS {
            self.0.pop_front();
        }
        let text = input.peek::<Text<'_>>("subject").map(Text::into_owned);
        self.0.retain(|(known, _)| known != id);
        self.0.push_back((id.to_owned(), PlanItem { text, status: Some("pending".into()) }));
        self.plan(call_id)
    }

    pub fn update<'a>(&mut self, input: Value<'_>, call_id: Option<Text<'a>>) -> Option<Body<'a>> {
        let at = self.0.iter().position(|(id, _)| id == input.get("taskId").raw().trim_matches('"'))?;
        if input.get("status").tag() == "deleted" {
            self.0.remove(at);
        } else {
            let task = &mut self.0[at].1;
            let changed = |key| input.peek::<Text<'_>>(key).map(Text::into_owned);
            *task = PlanItem {
                text: changed("subject").or(task.text.take()),
                status: changed("status").or(task.status.take()),
            };
        }
        Some(self.plan(call_id))
    }

    fn plan<'a>(&self, call_id: Option<Text<'a>>) -> Body<'a> {
        list("tasks", self.0.iter().map(|(_, task)| task.clone()).collect(), call_id)
    }
}
