//! Rows in aligned columns, which give way one by one as the terminal narrows.

use super::Row;

const MAX_NAME: usize = 18;
const MIN_DETAIL: usize = 26;
const GAP: usize = 2;
/// Indexes into [`Item::figures`], least missed first.
const EXPENDABLE: [usize; 4] = [1, 3, 0, 2];

#[derive(Default)]
pub struct Item {
    /// Its icon, after any indentation.
    pub lead: Row,
    /// Without one, the detail starts at the icon.
    pub name: Row,
    pub detail: Row,
    /// Percentage, size of the diff, time and cost.
    pub figures: [Row; 4],
    /// Stands at the right in place of figures.
    pub tag: Row,
}

fn widest(items: &[Item], width: impl Fn(&Item) -> usize) -> usize {
    items.iter().map(width).max().unwrap_or(0)
}

pub fn lay_out(items: Vec<Item>, width: usize) -> Vec<Row> {
    let label = |item: &Item| match item.name.width() {
        0 => 0,
        name => item.lead.width() + 1 + name.min(MAX_NAME),
    };
    let labels = widest(&items, label).min((width / 3).max(10));
    let mut columns = [0, 1, 2, 3].map(|column| widest(&items, |item| item.figures[column].width()));
    let taken = |columns: &[usize]| columns.iter().filter(|cells| **cells > 0).map(|cells| cells + GAP).sum::<usize>();
    for column in EXPENDABLE {
        if labels + GAP + MIN_DETAIL + taken(&columns) > width {
            columns[column] = 0;
        }
    }
    let row = |Item { lead, name, detail, figures, tag }| {
        let left = match name.width() {
            0 => lead.gap(1),
            _ => lead.gap(1).then(name).fit(labels).gap(GAP),
        };
        let left = left.then(detail);
        if figures.iter().all(|figure| figure.width() == 0) {
            let roomy = labels + MIN_DETAIL + tag.width() <= width || left.width() + GAP + tag.width() <= width;
            return left.spread(if roomy { tag } else { Row::default() }, width);
        }
        let shown = figures.into_iter().zip(columns).filter(|(_, cells)| *cells > 0);
        shown.fold(left.fit(width - taken(&columns)), |row, (figure, cells)| row.then(figure.align_right(cells + GAP)))
    };
    items.into_iter().map(row).collect()
}
