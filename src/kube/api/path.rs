//! Where a request goes, and how messages name it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const VERSION: &str = "version";

/// A collection or one object in it.
#[derive(Debug, Clone, Default)]
pub struct Path {
    /// `v1`, or `group/version`.
    api_version: String,
    pub(super) plural: String,
    namespace: Option<String>,
    pub(super) name: Option<String>,
    subresource: Option<&'static str>,
    query: Vec<(&'static str, String)>,
}

impl Path {
    pub fn new(api_version: &str, plural: &str) -> Self {
        Self { api_version: api_version.to_owned(), plural: plural.to_owned(), ..Self::default() }
    }

    /// The collection of a built-in kind.
    pub fn of<K: k8s_openapi::Resource>() -> Self {
        Self::new(K::API_VERSION, K::URL_PATH_SEGMENT)
    }

    /// The discovery document of a group or of a group version.
    pub fn discovery(api_version: &str) -> Self {
        Self::new(api_version, "")
    }

    pub(super) fn version() -> Self {
        Self::new("", VERSION)
    }

    pub fn within<'n>(self, namespace: impl Into<Option<&'n str>>) -> Self {
        Self { namespace: namespace.into().map(str::to_owned), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    pub fn subresource(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    pub fn query(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.query.push((key, value.into()));
        self
    }

    pub(super) fn uri(&self) -> String {
        let root = match self.api_version.as_str() {
            "" if self.plural == VERSION => "",
            "v1" => "api",
            _ => "apis",
        };
        let namespace = self.namespace.iter().flat_map(|namespace| ["namespaces", namespace]);
        let rest = [Some(self.plural.as_str()), self.name.as_deref(), self.subresource]
            .into_iter()
            .flatten();
        let segments =
            [root].into_iter().chain(self.api_version.splitn(2, '/')).chain(namespace).chain(rest);
        let path: String = segments
            .filter(|segment| !segment.is_empty())
            .map(|segment| format!("/{}", path_segment(segment)))
            .collect();
        match form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish() {
            query if query.is_empty() => path,
            query => format!("{path}?{query}"),
        }
    }

    pub(super) fn describe(&self, verb: &str) -> String {
        let subresource =
            self.subresource.map(|subresource| format!("/{subresource}")).unwrap_or_default();
        match (&self.namespace, &self.name) {
            _ if self.plural.is_empty() => format!("discover {}", self.api_version),
            (Some(namespace), Some(name)) => {
                format!("{verb} {}{subresource} {namespace}/{name}", self.plural)
            }
            (None, Some(name)) => format!("{verb} {} {name}", self.plural),
            (Some(namespace), None) => format!("{verb} {} in {namespace}", self.plural),
            (None, None) => format!("{verb} {}", self.plural),
        }
    }
}

/// Names come from the cluster or the cloud, and must not be able to steer a request elsewhere.
pub fn path_segment(name: &str) -> String {
    const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    match name {
        "." | ".." => name.replace('.', "%252E"),
        _ => utf8_percent_encode(name, UNSAFE).to_string(),
    }
}
