<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <version>1.1</version>
  <meta>
    <task>
      <mode>annotation</mode>
      <labels>
        <label><name>blood</name></label>
        <label><name>bubble</name></label>
        <label><name>reviewed</name></label>
      </labels>
    </task>
  </meta>
  <image id="0" name="a.png" width="80" height="60">
    <polygon label="bubble" occluded="0" points="12.25,9.75;21.50,11.00;16.50,20.00" z_order="1"/>
    <polygon label="blood" occluded="0" points="3.50,4.50;31.75,2.25;22.00,13.50;36.00,27.25;6.50,24.75" z_order="0"/>
    <polygon label="blood" occluded="0" points="66.25,44.25;80.00,38.50;80.00,60.00;70.50,60.00" z_order="0"/>
    <box label="blood" occluded="0" xtl="44.50" ytl="5.25" xbr="61.25" ybr="17.75" z_order="0"/>
    <mask label="blood" occluded="0" rle="2, 3, 3, 5, 1, 9, 2, 2, 4, 4" left="20" top="40" width="7" height="5" z_order="0"/>
    <tag label="reviewed"/>
  </image>
</annotations>
