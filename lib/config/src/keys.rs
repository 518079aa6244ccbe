//! Declares a table's keys once, for the parser, its errors and the JSON Schema.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::Error;
use crate::source::Node;

/// Accepted because other tools write them, and never suggested.
const UNLISTED: &[&str] = &["disabled"];

/// Declares a struct with one field for each key, as `name: Type = FORM`, or `name as "key"`.
/// A field's comment is what editors show for the key. `with` adds a field that is no key.
macro_rules! table {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[doc = $about:literal])+ $field:ident $(as $key:literal)?: $type:ty = $form:expr,)+
        }
        $(with $extra:ident: $extra_type:ty)?
    ) => {
        $(#[$attribute])*
        #[derive(Default)]
        $visibility struct $name {
            $($(#[doc = $about])+ pub $field: $type,)+
            $(pub $extra: $extra_type,)?
        }

        impl $crate::keys::Table for $name {
            fn keys() -> Vec<$crate::keys::Key> {
                vec![$($crate::keys::Key {
                    name: [$($key,)? stringify!($field)][0],
                    about: concat!($($about),+).trim_start(),
                    schema: $form.schema,
                }),+]
            }

            fn set(&mut self, node: &$crate::source::Node) -> Result<bool, $crate::Error> {
                $(if node.key == [$($key,)? stringify!($field)][0] {
                    self.$field = ($form.read)(node)?.into();
                    return Ok(true);
                })+
                Ok(false)
            }
        }
    };
}
pub(crate) use table;

pub struct Key {
    pub name: &'static str,
    pub about: &'static str,
    pub schema: fn() -> Value,
}

/// A TOML table with fixed keys. [`table!`] implements it.
pub trait Table: Default {
    const FORM: Form<Self> = Form { read: Self::read, schema: Self::schema };

    fn keys() -> Vec<Key>;

    /// Takes one key's value. False if the table has no such key.
    fn set(&mut self, node: &Node) -> Result<bool, Error>;

    fn read(table: &Node) -> Result<Self, Error> {
        let mut values = Self::default();
        for node in table.children()? {
            if !values.set(&node)? {
                let names = Self::keys().into_iter().map(|key| key.name);
                let listed = Vec::from_iter(names.filter(|name| !UNLISTED.contains(name)));
                return Err(node.unknown_key(&listed));
            }
        }
        Ok(values)
    }

    fn schema() -> Value {
        let property = |key: Key| {
            let mut schema = (key.schema)();
            schema["description"] = key.about.into();
            (key.name.to_owned(), schema)
        };
        let properties = Map::from_iter(Self::keys().into_iter().map(property));
        json!({"type": "object", "additionalProperties": false, "properties": properties})
    }
}

/// One table with the keys of both.
impl<A: Table, B: Table> Table for (A, B) {
    fn keys() -> Vec<Key> {
        A::keys().into_iter().chain(B::keys()).collect()
    }

    fn set(&mut self, node: &Node) -> Result<bool, Error> {
        Ok(self.0.set(node)? || self.1.set(node)?)
    }
}

/// What a key's value may be: how it is read, and the schema that says so.
pub struct Form<T> {
    pub read: fn(&Node) -> Result<T, Error>,
    pub schema: fn() -> Value,
}

pub const FLAG: Form<bool> = Form { read: |it| it.flag(), schema: || json!({"type": "boolean"}) };
pub const TEXT: Form<String> =
    Form { read: |it| it.string(), schema: || json!({"type": "string"}) };
pub const WORD: Form<String> =
    Form { read: |it| it.word(), schema: || json!({"type": ["string", "number", "boolean"]}) };
pub const WORDS: Form<Vec<String>> =
    Form { read: |it| it.words(), schema: || json!({"type": "array", "items": (WORD.schema)()}) };
pub const PAIRS: Form<Vec<(String, String)>> =
    Form { read: |it| each(it, WORD.read), schema: || map((WORD.schema)()) };
pub const SECONDS: Form<Duration> =
    Form { read: |it| it.seconds(), schema: || json!({"type": "number", "minimum": 0}) };
pub const WHOLE_SECONDS: Form<Duration> = Form {
    read: |it| Ok(Duration::from_secs(it.number::<u32>("whole seconds")?.into())),
    schema: || json!({"type": "integer", "minimum": 0}),
};
pub const PORT: Form<u16> = Form {
    read: |it| it.number("a port number"),
    schema: || json!({"type": "integer", "minimum": 0, "maximum": 65535}),
};
pub const AGE: Form<Duration> =
    Form { read: |it| it.age(), schema: || json!({"type": ["integer", "string"], "minimum": 0}) };

/// Reads a table whose keys are the user's to choose.
pub fn each<T>(
    table: &Node,
    read: impl Fn(&Node) -> Result<T, Error>,
) -> Result<Vec<(String, T)>, Error> {
    table.children()?.map(|node| Ok((node.key.to_owned(), read(&node)?))).collect()
}

/// The schema of such a table.
pub fn map(values: Value) -> Value {
    json!({"type": "object", "additionalProperties": values})
}
