//! The one outbound HTTP agent: proxies, trust roots, no redirects.
