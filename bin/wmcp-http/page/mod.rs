//! The status page: its source files, served as one that loads nothing else.

use transport::http::Response;

const HTML: &str = include_str!("status.html");
const STYLE: &str =
    concat!(include_str!("status.css"), include_str!("servers.css"), include_str!("recent.css"));
const SCRIPT: &str = include_str!("status.js");

/// It holds no data, so anyone may have it.
pub fn render() -> Response {
    let nonce = config::secret::random_token();
    let assets = format!(
        "<style nonce=\"{nonce}\">\n{STYLE}</style>\n<script type=\"module\" nonce=\"{nonce}\">\n{SCRIPT}</script>\n</head>"
    );
    // With trusted types, the browser itself refuses to take a string for markup.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'"
    );
    Response::new(200, "text/html; charset=utf-8", HTML.replacen("</head>", &assets, 1))
        .with("Content-Security-Policy", policy)
}
