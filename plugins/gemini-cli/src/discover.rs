//! Finds the sessions of a home, with their files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use asr_core::hash::xxh3_64;
use asr_core::json::Document;
use asr_core::lines::{self, DEFAULT_MAX_LINE};
use asr_core::source::{self, Notice, Source, SourceStatus};
use asr_core::{Discovery, Input, Planned, parallel};
use foldhash::HashMap;

use crate::Plan;
use crate::chat::{Chat, is_chat_name};
use crate::copies::Forks;

pub struct Home {
    pub sessions: Vec<Session>,
    forks: OnceLock<Forks>,
}

#[derive(Default)]
pub struct Session {
    pub id: String,
    pub chats: Vec<Chat>,
    /// The session whose folder a subagent's file is in.
    pub parent: Option<String>,
    pub cwd: Option<String>,
    /// Tool output that was too large for the model.
    pub spills: Vec<Source>,
}

impl Home {
    /// Reads other sessions, so only the conversion of an imported one asks for it.
    pub fn forks(&self, max_line: usize) -> &Forks {
        self.forks.get_or_init(|| Forks::among(&self.sessions, max_line))
    }
}

impl Session {
    pub fn is_import(&self) -> bool {
        self.chats.iter().any(|chat| chat.head.imported_from.is_some())
    }

    pub fn started(&self) -> Option<&str> {
        self.chats.iter().filter_map(|chat| chat.head.started.as_deref()).min()
    }
}

pub fn recognizes(path: &Path) -> bool {
    let is_session = |file: &Path| {
        let source = Source::at(file).ok().filter(|source| is_chat_name(&source.plain_name()));
        let named = source.filter(|source| file == path || source.name().starts_with("session-") || is_in_chats(file));
        named
            .and_then(|source| Chat::open(source, DEFAULT_MAX_LINE).ok())
            .is_some_and(|chat| chat.head.has_project_hash)
    };
    source::any_file(path, 1, is_session)
        || projects_in(path).iter().any(|project| source::any_file(&project.join("chats"), 2, is_session))
}

pub fn discover(input: &Input) -> Discovery<Plan> {
    let (mut sessions, mut notices) = (BTreeMap::new(), Vec::new());
    let projects = projects_in(enclosing_home(&input.path));
    let mut roots = ProjectRoots::default();
    for project in &projects {
        let mut find = |folder, wanted: fn(&str) -> bool| {
            let folder = Some(project.join(folder)).filter(|folder| folder.exists());
            folder.map(|folder| source::find(&folder, input.threads, wanted, &mut notices)).unwrap_or_default()
        };
        let (chats, spills) = (find("chats", is_chat_name), find("tool-outputs", |_| true));
        let place = Place { cwd: roots.of(project), spills: by_folder(spills) };
        place.add(open_chats(chats, input, &mut notices), &mut sessions);
    }
    if projects.is_empty() {
        let is_file = input.path.is_file();
        let wanted = |name: &str| is_chat_name(name) && (is_file || name.starts_with("session-"));
        let chats = source::find(&input.path, input.threads, wanted, &mut notices);
        Place::default().add(open_chats(chats, input, &mut notices), &mut sessions);
    }
    notices.retain(|notice| notice.path.starts_with(&input.path));

    let home = Arc::new(Home { sessions: sessions.into_values().collect(), forks: OnceLock::new() });
    let sessions = home.sessions.iter().enumerate().map(|(index, session)| {
        let chats = session.chats.iter().map(|chat| &chat.source);
        let sources = chats.clone().chain(&session.spills).cloned().collect();
        let mut planned = Planned::new(&session.id, sources, Plan { home: Arc::clone(&home), index });
        planned.listing.state = session.cwd.as_ref().map(|cwd| xxh3_64(cwd.as_bytes()));
        planned.listing.outside = !chats.clone().any(|source| source.path.starts_with(&input.path));
        planned
    });
    Discovery { sessions: sessions.collect(), notices }
}

/// What the sessions of one project folder share.
#[derive(Default)]
struct Place {
    cwd: Option<String>,
    spills: HashMap<String, Vec<Source>>,
}

impl Place {
    fn add(&self, chats: Vec<Chat>, sessions: &mut BTreeMap<String, Session>) {
        for chat in chats {
            let stem = || chat.source.name().split(".json").next().unwrap_or_default().to_owned();
            let id = chat.head.session_id.clone().unwrap_or_else(stem);
            let session = sessions.entry(id.clone()).or_insert_with(|| Session { id, ..Session::default() });
            let folder = chat.source.path.parent().filter(|folder| !folder.ends_with("chats") && is_in_chats(folder));
            session.parent = session.parent.take().or(folder.map(name_of)).filter(|parent| *parent != session.id);
            session.cwd = session.cwd.take().or_else(|| self.cwd.clone());
            if session.spills.is_empty() {
                // A subagent's output can be filed under its parent.
                let owners = std::iter::once(&session.id).chain(&session.parent);
                let spills = owners.filter_map(|owner| self.spills.get(&format!("session-{owner}")));
                session.spills = spills.flatten().cloned().collect();
            }
            session.chats.push(chat);
        }
    }
}

fn open_chats(sources: Vec<Source>, input: &Input, notices: &mut Vec<Notice>) -> Vec<Chat> {
    let opened = parallel::map(&sources, input.threads, |source| Chat::open(source.clone(), input.max_line));
    let mut chats = Vec::new();
    for (source, chat) in sources.into_iter().zip(opened) {
        let is_blank = || lines::read_whole(&source, 64).is_ok_and(|bytes| bytes.trim_ascii().is_empty());
        match chat {
            Ok(chat) if chat.head.session_id.is_some() || chat.head.has_messages => chats.push(chat),
            Ok(_) if is_blank() => notices.push(Notice::new(source.path, SourceStatus::Empty, "")),
            Ok(_) => notices.push(Notice::new(source.path, SourceStatus::Unidentified, "no header and no messages")),
            Err(error) => notices.push(Notice::new(source.path, SourceStatus::Unreadable, error)),
        }
    }
    chats
}

fn by_folder(sources: Vec<Source>) -> HashMap<String, Vec<Source>> {
    let mut folders = HashMap::<_, Vec<_>>::default();
    for source in sources {
        folders.entry(source.path.parent().map(name_of).unwrap_or_default()).or_default().push(source);
    }
    folders
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn is_in_chats(path: &Path) -> bool {
    path.ancestors().take(3).any(|folder| folder.ends_with("chats"))
}

/// The home that `path` is in, else its project folder, else `path` itself.
fn enclosing_home(path: &Path) -> &Path {
    let is_home = |folder: &&Path| folder.ends_with(".gemini") || folder.join("projects.json").is_file();
    let Some(project) = path.ancestors().take(4).find(|folder| {
        let chats = folder.join("chats");
        chats.is_dir() && (*folder == path || path.starts_with(chats))
    }) else {
        return path;
    };
    project.parent().filter(|tmp| tmp.ends_with("tmp")).and_then(Path::parent).filter(is_home).unwrap_or(project)
}

/// The folders with a `chats` folder, in a home, the folder above one, its `tmp`, or a project.
fn projects_in(root: &Path) -> Vec<PathBuf> {
    let parents = [root.join("tmp"), root.join(".gemini/tmp"), root.to_owned()];
    let children = parents.iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let mut projects: Vec<_> = children.chain([root.to_owned()]).filter(|path| path.join("chats").is_dir()).collect();
    projects.sort_unstable();
    projects
}

/// Working directories by the name of their project folder, from `projects.json`.
#[derive(Default)]
struct ProjectRoots(Option<HashMap<String, String>>);

impl ProjectRoots {
    fn of(&mut self, project: &Path) -> Option<String> {
        let marked = read_text(project.join(".project_root"));
        let marked = marked.map(|text| text.trim_start_matches('\u{feff}').trim().to_owned());
        marked.filter(|root| !root.is_empty()).or_else(|| {
            let index = project.parent()?.parent()?.join("projects.json");
            self.0.get_or_insert_with(|| Self::read(index).unwrap_or_default()).get(&name_of(project)).cloned()
        })
    }

    fn read(index: PathBuf) -> Option<HashMap<String, String>> {
        let index = Document::parse(read_text(index)?).ok()?;
        let projects = index.root().get("projects").members();
        Some(projects.filter_map(|(root, name)| Some((name.read()?, root.to_string()))).collect())
    }
}

fn read_text(path: PathBuf) -> Option<String> {
    let source = Source::at_or_compressed(&path)?;
    String::from_utf8(lines::read_whole(&source, DEFAULT_MAX_LINE).ok()?).ok()
}
