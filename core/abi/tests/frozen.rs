//! Version 1 of the table never changes: every plugin that was ever built depends on this layout.

use std::collections::BTreeSet;

use abi_stable::StableAbi;
use abi_stable::type_layout::{TLData, TLField, TypeLayout};

fn fields(layout: &'static TypeLayout) -> Vec<TLField> {
    match layout.data() {
        TLData::Struct { fields } | TLData::Union { fields } => fields.to_vec(),
        TLData::Enum(variants) => variants.fields.to_vec(),
        TLData::PrefixType(prefix) => prefix.fields.to_vec(),
        TLData::Primitive(_) | TLData::Opaque => Vec::new(),
    }
}

/// One line for each of our types that the table reaches, with its fields and their signatures.
fn describe(layout: &'static TypeLayout, seen: &mut BTreeSet<usize>, lines: &mut BTreeSet<String>) {
    if !seen.insert(std::ptr::from_ref(layout).addr()) {
        return;
    }
    let mut inner: Vec<_> = layout.phantom_fields().iter().map(|field| field.layout()).collect();
    let mut described = Vec::new();
    for field in fields(layout) {
        inner.push(field.layout());
        let signatures = field.function_range().iter().map(|function| {
            let types: Vec<_> = function
                .param_type_layouts
                .iter()
                .chain(function.return_type_layout())
                .map(|layout| layout())
                .collect();
            inner.extend(&types);
            types
                .iter()
                .map(|layout| format!("{}/{}", layout.name(), layout.size() / size_of::<usize>()))
                .collect::<Vec<_>>()
                .join(" ")
        });
        described.push(format!("{}({})", field.name(), signatures.collect::<String>()));
    }
    if layout.package().as_str() == "asr-abi" {
        lines.insert(format!("{}: {}", layout.name(), described.join(", ")));
    }
    inner.into_iter().for_each(|layout| describe(layout, seen, lines));
}

#[test]
fn the_table_is_that_of_version_1() {
    let mut lines = BTreeSet::new();
    describe(asr_abi::ProviderTableRef::LAYOUT, &mut BTreeSet::new(), &mut lines);
    assert_eq!(lines.into_iter().map(|line| line + "\n").collect::<String>(), include_str!("layout-v1.txt"));
    assert_eq!((asr_abi::SYMBOL, asr_abi::VERSION, env!("CARGO_PKG_VERSION_MAJOR")), ("asr_provider_v1", 1, "1"));
}
