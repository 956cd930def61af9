//! Where boxes and arrows go. The `layout` crate puts the boxes in rows and keeps a lane free for
//! each long arrow. Its own arrows cut through boxes, so ours move sideways only between rows.

use layout::core::base::Orientation::TopToBottom;
use layout::core::format::{ClipHandle, RenderBackend};
pub(super) use layout::core::geometry::Point;
use layout::core::geometry::Position;
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;

/// The space kept free around each box, on both sides together.
const CLEARANCE: Point = Point { x: 28.0, y: 34.0 };
/// The straight end of an arrow, which holds its head.
const TIP: f64 = 7.0;

/// The top left and the bottom right corner.
pub(super) type Bounds = (Point, Point);

#[derive(Default)]
pub(super) struct Layout {
    pub boxes: Vec<Bounds>,
    /// The points of each arrow, from top to bottom.
    pub arrows: Vec<Vec<Point>>,
}

impl Layout {
    pub(super) fn of(sizes: impl Iterator<Item = Point>, edges: &[(usize, usize)]) -> Self {
        let mut graph = VisualGraph::new(TopToBottom);
        let add = |size| {
            let shape = ShapeKind::new_box("");
            let mut element = Element::create(shape, StyleAttr::simple(), TopToBottom, size);
            element.pos = Position::new(Point::zero(), size, Point::zero(), CLEARANCE);
            graph.add_node(element)
        };
        let handles: Vec<_> = sizes.map(add).collect();
        if handles.is_empty() {
            return Self::default();
        }
        for &(from, to) in edges {
            graph.add_edge(Arrow::default(), handles[from], handles[to]);
        }
        let mut lanes = Lanes::default();
        graph.do_it(false, false, false, &mut lanes);
        let boxes: Vec<_> = handles.into_iter().map(|it| graph.pos(it).bbox(false)).collect();
        let route = |(&(from, to), lane): (_, Vec<_>)| route(&boxes, boxes[from], &lane, boxes[to]);
        let arrows = edges.iter().zip(lanes.0).map(route).collect();
        Self { boxes, arrows }
    }
}

fn route(boxes: &[Bounds], from: Bounds, lane: &[Point], to: Bounds) -> Vec<Point> {
    // The top and bottom of the row at this height.
    let row = |y: f64| {
        let level = boxes.iter().filter(|(least, most)| (least.y..most.y).contains(&y));
        level.fold((y, y), |(top, bottom), (least, most)| (least.y.min(top), most.y.max(bottom)))
    };
    let centre = |(least, most): Bounds| least.add(most).scale(0.5);
    // An arrow meets a box off centre, towards where it leads, so that arrows stay apart.
    let towards = |bounds: Bounds, other: Point| {
        let (middle, reach) = (centre(bounds).x, (bounds.1.x - bounds.0.x) / 4.0);
        other.x.clamp(middle - reach, middle + reach)
    };
    let halfway = centre(from).add(centre(to)).scale(0.5);
    let start = towards(from, lane.first().copied().unwrap_or(halfway));
    let end = towards(to, lane.last().copied().unwrap_or(Point::new(start, 0.0)));

    let mut points = vec![Point::new(start, from.1.y), Point::new(start, row(centre(from).y).1)];
    for stop in lane {
        points.extend(<[f64; 2]>::from(row(stop.y)).map(|y| Point::new(stop.x, y)));
    }
    points.extend([row(centre(to).y).0 - TIP, to.0.y].map(|y| Point::new(end, y)));
    points
}

/// Where each arrow crosses the rows between its ends, in the order of the edges.
#[derive(Default)]
struct Lanes(Vec<Vec<Point>>);

impl RenderBackend for Lanes {
    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _: bool,
        _: (bool, bool),
        _: &StyleAttr,
        _: Option<String>,
        _: &str,
    ) {
        self.0.push(path[1..path.len() - 1].iter().map(|&(_control, point)| point).collect());
    }

    fn draw_rect(
        &mut self,
        _: Point,
        _: Point,
        _: &StyleAttr,
        _: Option<String>,
        _: Option<ClipHandle>,
    ) {
    }

    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}
