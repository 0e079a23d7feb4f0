//! Adapts a JSON Schema to what llguidance can compile.

use llguidance::derivre::RegexBuilder;
use llguidance::regex_to_lark;
use serde_json::{Map, Value, json};

/// Enough to indent JSON, as models like to. Forbidding a line break makes them corrupt the key
/// that follows, and with no bound they can write blanks until they run out of tokens.
const WHITE_SPACE: &str = r" |(\r?\n){1,2}[ \t]{0,40}";

/// The keywords whose value is a schema or a list of schemas.
const NESTING: [&str; 7] =
    ["items", "prefixItems", "additionalItems", "additionalProperties", "anyOf", "oneOf", "allOf"];
/// The keywords whose value has a schema for each name.
const NAMING: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const SHAPE: [&str; 15] = [
    "type",
    "enum",
    "const",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "prefixItems",
    "anyOf",
    "oneOf",
    "$ref",
    "$defs",
    "definitions",
    "$id",
    "$anchor",
];

/// How much of a schema the grammar enforces.
#[derive(Clone, Copy, PartialEq)]
pub enum Rigor {
    /// All of it, or compiling fails.
    Strict,
    /// The keywords that llguidance knows.
    Lenient,
    /// Only types, names and constants, for a schema whose other keywords fail together.
    Shape,
}

type Node = Map<String, Value>;

pub fn prepare(source: &str, rigor: Rigor) -> Result<Value, String> {
    let mut schema =
        match serde_json::from_str(source).map_err(|why| format!("it is not JSON: {why}"))? {
            Value::Bool(true) => json!({}),
            Value::Bool(false) => return Err("no value satisfies it".into()),
            schema @ Value::Object(_) => schema,
            _ => return Err("it must be a JSON object".into()),
        };
    let root = schema.clone();
    // What references and lists of names may add, so that a small schema cannot become a huge one.
    let mut budget = 1 << 20;
    visit(&mut schema, &mut |node| {
        translate_format(node);
        if rigor == Rigor::Lenient {
            drop_unusable_pattern(node);
            translate_property_names(node, &root, &mut budget);
        } else if rigor == Rigor::Shape {
            keep_shape(node);
        }
    });
    // This also replaces options of the caller's that would let the output stray from the schema.
    schema["x-guidance"] =
        json!({"whitespace_pattern": WHITE_SPACE, "lenient": rigor != Rigor::Strict});
    Ok(schema)
}

/// Changes each schema before those within it.
fn visit(schema: &mut Value, change: &mut impl FnMut(&mut Node)) {
    match schema {
        Value::Array(all) => all.iter_mut().for_each(|one| visit(one, change)),
        Value::Object(node) => {
            change(node);
            for (key, value) in node {
                if NESTING.contains(&key.as_str()) {
                    visit(value, change);
                } else if NAMING.contains(&key.as_str()) {
                    let named = value.as_object_mut().into_iter().flatten();
                    named.for_each(|(_, one)| visit(one, change));
                }
            }
        }
        _ => {}
    }
}

fn uuid_pattern(format: &str) -> Option<String> {
    let version = match format.strip_prefix("uuid")? {
        "" => "[1-8]",
        digit @ ("1" | "3" | "4" | "5" | "6" | "7" | "8") => digit,
        _ => return None,
    };
    let hex = "[0-9a-f]";
    Some(format!("^{hex}{{8}}-{hex}{{4}}-{version}{hex}{{3}}-[89ab]{hex}{{3}}-{hex}{{12}}$"))
}

/// Pydantic's own formats.
fn translate_format(node: &mut Node) {
    let Some(format) = node.get("format").and_then(Value::as_str) else { return };
    if ["path", "file-path", "directory-path", "binary", "password"].contains(&format) {
        node.shift_remove("format");
    } else if format != "uuid"
        && !node.contains_key("pattern")
        && let Some(pattern) = uuid_pattern(format)
    {
        node.shift_remove("format");
        node.insert("pattern".into(), pattern.into());
    }
}

/// False for one that looks ahead or refers back, as that of Pydantic's Decimal does.
fn is_usable(pattern: &str) -> bool {
    RegexBuilder::new().mk_regex_for_serach(&regex_to_lark(pattern, "dw")).is_ok()
}

fn drop_unusable_pattern(node: &mut Node) {
    if node.get("pattern").and_then(Value::as_str).is_some_and(|pattern| !is_usable(pattern)) {
        node.shift_remove("pattern");
    }
}

/// A dictionary whose keys are an enumeration, a pattern or UUIDs.
fn translate_property_names(node: &mut Node, root: &Value, budget: &mut usize) {
    let Some(given) = node.shift_remove("propertyNames") else { return };
    if ["properties", "patternProperties"].iter().any(|key| node.contains_key(*key)) {
        return;
    }
    let target = given["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
    let names = target.unwrap_or(&given);
    let pattern = names["pattern"].as_str().map(str::to_owned);
    let pattern = pattern.or_else(|| uuid_pattern(names["format"].as_str()?));
    let (keyword, keys) = match (names["enum"].as_array(), names["const"].as_str(), &pattern) {
        (Some(all), ..) => ("properties", all.iter().filter_map(Value::as_str).collect()),
        (_, Some(only), _) => ("properties", vec![only]),
        (.., Some(pattern)) => ("patternProperties", vec![pattern.as_str()]),
        _ => return,
    };
    let value = node.get("additionalProperties").cloned().unwrap_or(Value::Bool(true));
    let value_bytes = value.to_string().len();
    let bytes: usize = keys.iter().map(|key| key.len() + value_bytes).sum();
    *budget = budget.saturating_sub(bytes);
    if *budget == 0 || keys.is_empty() || (keyword != "properties" && !is_usable(keys[0])) {
        return;
    }
    let each = keys.into_iter().map(|key| (key.to_owned(), value.clone()));
    node.shift_remove("additionalProperties");
    node.insert(keyword.into(), Value::Object(each.collect()));
    node.insert("additionalProperties".into(), false.into());
}

fn keep_shape(node: &mut Node) {
    if node.contains_key("patternProperties") {
        node.shift_remove("additionalProperties");
    }
    // A reference in a loop can have nothing beside it, and one to elsewhere cannot be followed.
    let local = node.get("$ref").and_then(Value::as_str).map(|path| path.starts_with('#'));
    node.retain(|key, value| match key.as_str() {
        "$ref" => local != Some(false),
        "$defs" | "definitions" => true,
        "items" if value.is_array() => false,
        key => local != Some(true) && SHAPE.contains(&key),
    });
}
