//! Whether the file describes a graph at all. Once an operator passes, it has the operands and
//! attributes of its kind, with static shapes and complete constants.

rules! {
    missing_graph, graph_nesting, undeclared_name, duplicate_name, two_producers, cycle,
    newer_feature, external_data, omitted_field, oversized_tensor;
    operand_count, bad_attribute, constant_data, missing_producer;
    dynamic_shape;
}

pub(in crate::passes::check) const DYNAMIC_SHAPE: &str = dynamic_shape::RULE.code;
