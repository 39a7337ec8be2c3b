//! Messages and the parts that messages and tool results are made of.

use std::borrow::Cow;

use super::shape::vocabulary;
use crate::json::{Json, Text, Value};
use crate::shape;

vocabulary! {
    pub enum Role { User = "user", Assistant = "assistant", Developer = "developer", System = "system" }

    /// Who wrote the text, whatever role it was sent under.
    pub enum Author { Human = "human", Model = "model", Agent = "agent", Harness = "harness", Hook = "hook" }

    /// How the text got into the conversation.
    pub enum Origin {
        Prompt = "prompt",
        Injected = "injected",
        SubagentReport = "subagent_report",
        InterSession = "inter_session",
        Summary = "summary",
        Imported = "imported",
    }

    pub enum Phase { Commentary = "commentary", Final = "final" }

    /// Whether a value was stored by the agent or worked out by the provider.
    pub enum Basis { Native = "native", Derived = "derived" }

    pub enum PartKind {
        Text = "text",
        Image = "image",
        Audio = "audio",
        ResourceLink = "resource_link",
        Reasoning = "reasoning",
        Opaque = "opaque",
    }

    pub enum Visibility { Full = "full", Summary = "summary", Encrypted = "encrypted", Redacted = "redacted" }
}

shape! {
    pub struct Message<'a> {
        role: Role = "role",
        message_id: Option<Text<'a>> = "messageId",
        phase: Option<Phase> = "phase",
        author: Option<Author> = "author",
        author_source: Option<Basis> = "authorSource",
        origin: Option<Origin> = "origin",
        from: Option<Address<'a>> = "from",
        recipients: Vec<Address<'a>> = "recipients",
        triggers_turn: Option<bool> = "triggersTurn",
        /// Set on the interface's copy of a message that another record holds as `content`.
        echo: Option<bool> = "echo",
        /// What the model saw.
        content: Option<Vec<Part<'a>>> = "content",
        /// What only the interface showed.
        display_content: Option<Vec<Part<'a>>> = "displayContent",
    }

    /// An agent within a tree of sessions.
    pub struct Address<'a> {
        session: Option<Text<'a>> = "session",
        address: Option<Text<'a>> = "address",
        /// For a recipient: `primary` or `additional`.
        kind: Option<Text<'a>> = "kind",
    }

    /// One piece of content. Which members are present follows from `kind`; see the constructors.
    pub struct Part<'a> {
        kind: PartKind = "type",
        author: Option<Author> = "author",
        origin: Option<Origin> = "origin",
        summary: Option<Vec<Text<'a>>> = "summary",
        text: Option<Text<'a>> = "text",
        visibility: Option<Visibility> = "visibility",
        opaque: Option<Opaque<'a>> = "opaque",
        mime_type: Option<Text<'a>> = "mimeType",
        format: Option<Text<'a>> = "format",
        data: Option<Text<'a>> = "data",
        uri: Option<Text<'a>> = "uri",
        name: Option<Text<'a>> = "name",
        derivation: Option<Derivation<'a>> = "derivation",
        native: Option<Json<'a>> = "native",
    }

    /// Model state that only its maker can read.
    pub struct Opaque<'a> { format: Text<'a> = "format", data: Text<'a> = "data" }

    pub struct Derivation<'a> { method: Text<'a> = "method" }
}

impl PartKind {
    /// `Image` or `Audio`, for a MIME type that is one.
    pub fn of_media(mime_type: &str) -> Option<Self> {
        [Self::Image, Self::Audio].into_iter().find(|kind| mime_type.starts_with(kind.as_str()))
    }
}

impl<'a> Part<'a> {
    #[inline]
    pub fn text(text: impl Into<Text<'a>>) -> Self {
        Self { kind: PartKind::Text, text: Some(text.into()), ..Self::default() }
    }

    /// Takes content that is a string or a list of blocks. `block` takes one of those.
    #[inline]
    pub fn all_in(content: Value<'a>, block: impl FnMut(Value<'a>) -> Self) -> Vec<Self> {
        if content.raw() == "[]" {
            content.mark_taken();
        }
        content.claim::<Text<'_>>().map_or_else(|| content.items().map(block).collect(), |text| vec![Self::text(text)])
    }

    /// An image or audio clip, with `data` in base64.
    pub fn media(kind: PartKind, mime_type: Option<Text<'a>>, data: Text<'a>) -> Self {
        Self { kind, mime_type, data: Some(data), ..Self::default() }
    }

    /// Inline media for a base64 `data:` URL, and a link for any other.
    pub fn media_at(kind: PartKind, url: Text<'a>) -> Self {
        match url.split_once(";base64,") {
            Some((head, data)) if head.escaped().starts_with("data:") => {
                Self::media(kind, head.split_once(":").map(|(_, mime_type)| mime_type), data)
            }
            _ => Self::link(url, None),
        }
    }

    /// A link, named by its URI if it has no name of its own.
    pub fn link(uri: Text<'a>, name: Option<Text<'a>>) -> Self {
        Self {
            kind: PartKind::ResourceLink,
            name: name.or_else(|| Some(uri.clone())),
            uri: Some(uri),
            ..Self::default()
        }
    }

    pub fn reasoning(summary: Option<Vec<Text<'a>>>, text: Option<Text<'a>>, opaque: Option<Opaque<'a>>) -> Self {
        let visibility = match (&text, &opaque) {
            (Some(text), _) if !text.is_empty() => Visibility::Full,
            (_, Some(_)) => Visibility::Encrypted,
            _ => Visibility::Summary,
        };
        Self { kind: PartKind::Reasoning, summary, text, opaque, visibility: Some(visibility), ..Self::default() }
    }

    pub fn opaque(Opaque { format, data }: Opaque<'a>) -> Self {
        Self { kind: PartKind::Opaque, format: Some(format), data: Some(data), ..Self::default() }
    }

    /// Takes a native part that has no standard form, whole.
    pub fn vendor(namespace: &str, native_type: &str, native: Value<'a>) -> Self {
        let kind = PartKind::Other(format!("{namespace}/{native_type}").into());
        Self { kind, native: native.claim(), ..Self::default() }
    }

    /// The words of a `text` part.
    #[inline]
    pub fn as_text(&self) -> Option<&Text<'a>> {
        self.text.as_ref().filter(|_| self.kind == PartKind::Text)
    }
}

/// The `text` parts, decoded, with a line break between them.
pub fn plain_text<'p>(parts: &'p [Part<'_>]) -> Cow<'p, str> {
    let mut texts = parts.iter().filter_map(Part::as_text).map(Text::decode);
    let first = texts.next().unwrap_or_default();
    texts.fold(first, |joined, text| Cow::Owned(joined.into_owned() + "\n" + &text))
}

impl<'a> Message<'a> {
    /// Text that the harness put into the context.
    pub fn injected(role: Role, content: Vec<Part<'a>>) -> Self {
        let (author, origin) = (Some(Author::Harness), Some(Origin::Injected));
        Self { role, author, origin, content: Some(content), ..Self::default() }
    }

    /// The model-facing parts, else the interface's.
    pub fn parts(&self) -> &[Part<'a>] {
        self.content.as_deref().or(self.display_content.as_deref()).unwrap_or_default()
    }

    /// A part's author overrides the message's.
    pub fn author_of<'m>(&'m self, part: &'m Part<'_>) -> Option<&'m Author> {
        part.author.as_ref().or(self.author.as_ref())
    }

    /// The model-facing parts that set the model a task: a person's, or a parent agent's.
    pub fn prompt_parts(&self) -> impl Iterator<Item = &Part<'a>> {
        self.content.iter().flatten().filter(|part| match self.author_of(part) {
            Some(Author::Human) => true,
            Some(Author::Agent) => part.origin.as_ref().or(self.origin.as_ref()) != Some(&Origin::SubagentReport),
            _ => false,
        })
    }

    /// The model-facing parts that a person wrote.
    pub fn human_parts(&self) -> impl Iterator<Item = &Part<'a>> {
        self.content.iter().flatten().filter(|part| self.author_of(part) == Some(&Author::Human))
    }
}
