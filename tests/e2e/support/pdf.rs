//! Small PDFs that real readers open.

/// Returns a PDF with this many blank pages. `trailer` is added to its trailer's dictionary.
pub fn pdf_with(pages: usize, trailer: &str) -> Vec<u8> {
    let kids: String = (0..pages)
        .map(|page| format!("{} 0 R ", page + 3))
        .collect();
    let mut objects = vec![
        "/Type /Catalog /Pages 2 0 R".to_owned(),
        format!("/Type /Pages /Count {pages} /Kids [{kids}]"),
    ];
    let page = "/Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources << >>";
    objects.resize(pages + 2, page.into());

    let size = objects.len() + 1;
    let mut file = "%PDF-1.4\n".to_owned();
    let mut index = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        index += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n<< {object} >>\nendobj\n");
    }
    let index_at = file.len();
    let trailer = format!("trailer\n<< /Size {size} /Root 1 0 R {trailer}>>");
    format!("{file}{index}{trailer}\nstartxref\n{index_at}\n%%EOF\n").into()
}

/// Returns a PDF with this many blank pages.
pub fn pdf(pages: usize) -> Vec<u8> {
    pdf_with(pages, "")
}
