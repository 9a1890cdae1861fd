//! The empty frame of a member's view, which the scripts fill once they have verified the log.

use maud::{Html, html};

pub(super) fn frame(room_name: &str) -> Html {
    html! {
        main #chat hidden {
            header {
                h1 #room-name dir="auto" { (room_name) }
                span #status role="status" { "Connecting…" }
                button #toggle.quiet type="button" aria-controls="side" aria-expanded="false" {
                    "Members" span.count {}
                }
            }
            div #talk {
                div #scroller {
                    button #earlier.quiet type="button" hidden { "Show earlier" }
                    ol #log aria-label="Conversation" aria-live="polite" {}
                    ol #outbox aria-label="Being sent" {}
                }
                div #foot {
                    button #newer.primary type="button" hidden { "New entries ↓" }
                    div #banner role="alert" {}
                    p #mistake.problem role="alert" {}
                    (composer())
                }
            }
            aside #side {
                h2 { "Members · " span.count {} }
                ul #roster {}
                h2 { "Your key" }
                code #own-did {}
                p.hint {
                    "It stays in this browser, and clearing the site's data loses it. "
                    "Posts are signed, not encrypted: the hub's operator can read them."
                }
                button #leave.quiet type="button" { "Leave the room" }
            }
        }
    }
}

fn composer() -> Html {
    html! {
        form #composer {
            ul #suggestions role="listbox" aria-label="Members to mention" {}
            div #replying {}
            div.row {
                textarea #text rows="1" dir="auto" aria-label="Your post" aria-controls="suggestions"
                    aria-autocomplete="list" placeholder="Write a post, @ to mention" enterkeyhint="send" {}
                button.primary { "Send" }
            }
        }
    }
}
