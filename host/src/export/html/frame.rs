//! What all pages share, and stored text as HTML.

use std::fmt;

use maud::{DOCTYPE, Html, Output, ToHtml, html};
use pulldown_cmark_escape::{FmtWriter, escape_html_body_text};

use crate::export::prose::{self, visible};

pub const ASSETS: [(&str, &str); 2] = [("site.css", include_str!("site.css")), ("site.js", include_str!("site.js"))];

/// A second line of defence: only the site's own files load, and no inline script runs. Browsers differ on whether
/// `'self'` covers a page that is opened from disk.
const POLICY: &str = "default-src 'none'; script-src 'self' file:; style-src 'self' file:; \
    style-src-attr 'unsafe-inline'; img-src 'self' file: data:; media-src 'self' file:; base-uri 'none'; form-action 'none'";

/// `root` leads from the page to the site's folder.
pub fn document(title: &str, root: &str, body: impl ToHtml) -> Html {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta http-equiv="x-dns-prefetch-control" content="off";
                meta name="referrer" content="no-referrer";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (Plain(title)) }
                link rel="icon" href="data:,";
                link rel="stylesheet" href={ (root) "site.css" };
                script src={ (root) "site.js" } {}
            }
            body {
                nav.top {
                    a href={ (root) "index.html" } { "Sessions" }
                    button #theme type="button" title="Light or dark" aria-label="Light or dark" { "◐" }
                }
                (body)
            }
        }
    }
}

/// Stored text between tags. It is escaped in bulk, and shows no control characters.
pub struct Plain<'t>(pub &'t str);

impl ToHtml for Plain<'_> {
    fn append_html_to(&self, out: &mut Output) {
        _ = escape_html_body_text(FmtWriter(Escaped(out)), &visible(self.0));
    }
}

/// Stored Markdown, rendered.
pub struct Formatted<'t>(pub &'t str);

impl ToHtml for Formatted<'_> {
    fn append_html_to(&self, out: &mut Output) {
        _ = pulldown_cmark::html::write_html_fmt(Escaped(out), prose::events(&visible(self.0)).into_iter());
    }
}

/// Takes text that its writer has escaped, which [`Output`] itself would escape again.
struct Escaped<'o>(&'o mut Output);

impl fmt::Write for Escaped<'_> {
    fn write_str(&mut self, html: &str) -> fmt::Result {
        self.0.push_already_escaped(html);
        Ok(())
    }
}
